"""Finds which of the offered labels a reply chooses."""

import re
import unicodedata
from collections import deque
from collections.abc import Mapping, Sequence
from itertools import takewhile

from assay.text import OPTIONAL_ARABIC_SIGNS, folded

Chosen = frozenset[str]
"""The labels that were chosen. Empty if there is no clear choice."""

_NONE: Chosen = frozenset()
LETTERS = "a-zß-ɏͰ-ԯ\u0621-\u0628\u062a-\u064a\u0900-\u0963"
"""For a character class: the scripts in which a word ends at a space, less the ending that makes Arabic feminine."""

_NEAR = 2_000
"""How many characters after a marker, or of a line, are read."""
_MOST_MARKERS = 20

_BOLD_LETTER = re.compile(r"\*\*([A-Za-z])\*\*")
_MARKUP = re.compile(r"\\(?:text[a-z]*|math[a-z]+|mbox)\b|\\[()\[\]]|[*`$}]|(?<![^\W_])_+|(?<!_)_+(?![^\W_])")
_MARKER = re.compile(
    r"""\\boxed | <answer>
    | (?<!other\s)(?<!wrong\s)(?<!incorrect\s)(?<![a-z])
      # "Answer" or "the correct option". A plural needs more, since "the answers:" may list every option.
      (?: answer | (?:^|(?<=correct\s)|(?<=final\s)|(?=answers\sare))answers | choice(?=["']?:)
        | (?:correct|best|right|final|my)\s(?:choices?|options?) )
      # What joins it to the label.
      (?: ["']?\s?[:=→] | \s[-–—]\s | \s(?:is|are|would\sbe|should\sbe|must\sbe)\b
        | (?=[ ]*\n) | (?=\s(?-i:[A-Z])\.?$) )
    | \bI(?:['’](?:d|ll)|\swould|\swill)?\s(?:choose|pick|select|go\swith)\b
    | (?:答案|答え|正解|정답)\s?[是为為は은:] | 选择?(?=\s?[A-Z])
    | ค\u0e4d\u0e32ตอบ(?:ที่ถูกต้อง)?\s?(?:คือ|:) | सही\sउत्तर(?:\sहै)? | उत्तर(?:\sहै)?\s?:
    | (?:الإجابة|الجواب)(?:\sالصحيحة?)?\s?(?::|هي\b|هو\b)
    | \b(?:respuesta|réponse|antwort|resposta|ответ)(?:\scorrec?t[ae])?(?:\s?:|\s(?:es|est|ist|é)\b)
    """,
    re.IGNORECASE | re.VERBOSE | re.MULTILINE,
)
_NO_ANSWER = re.compile(r"[\s:]*(?:none|neither|unknown|unclear|(?:i )?(?:don|do not|can ?not|can['’]t))\b", re.I)
_CLAIM = re.compile(r"\s(?:is|are)\s(?:the\s)?(?:correct|right|best|answer|most\s(?:appropriate|likely))\b", re.I)
_STATEMENT = re.compile(
    r"""(?:\bis|\bit['’]s|\bbe)\b | : | \s(?=\((?:option\s|choice\s)?\w\)\W*$) | (?=\bso,?\s\S+$)
    | \b(?:classif|categori[sz]|label|file|rate|tag|mark|count)\w*\s(?:\w+\s){0,2}(?:as|under)\b
    | \b(?:falls?|belongs?|goes|corresponds?)\s(?:under|in|into|to)\b | \b(?:that|which)\sleaves\b""",
    re.IGNORECASE | re.VERBOSE,
)
_SUPPOSING = r"\b(?:I\s(?:\w+\s)?thought|(?:might|may|could)\s(?:think|assume)|tempt(?:ing|ed)\sto\s\w+)\b"
_DOUBT = re.compile(
    rf"""\b(?:not|or|nor|if|incorrect|wrong|never\sbe|cannot|unlikely|hardly|whether|unless|I\sdoubt
        |no\s(?:reason|sign|evidence|indication)s?|nothing(?!\s(?:is|but|else)\b)|fails?\sto)\b
    | n['’]t\b | \? | {_SUPPOSING}""",
    re.IGNORECASE | re.VERBOSE,
)
# Before a marker, as in "I don't think the answer is A".
_NOT_ASSERTED = re.compile(
    rf"(?:{_SUPPOSING}|(?:n['’]t|not|no reason to) (?:think|believe|say)|\bif|\bwhether)(?: that)? the (?:\w+ )?\Z",
    re.I,
)
# These two stand right before or after a label, and deny it.
_DENIAL_BEFORE = r"""
    (?: \bnot | n['’]t | \bneither | \bnor | \bno(?=\s\w\w) | \bunlike | \bopposed\sto | \b(?:rather|less)\sthan
      | \b(?:rul(?:e[sd]?|ing)\sout|exclude[sd]?|eliminate[sd]?|reject(?:ed)?)(?:\sis)?
      | \b(?:mis\w+|(?:wrongly|incorrectly)\s\w+)\sas )
    (?::\s+-?)? [ ]? (?:\b(?:really|actually|quite|be|about|an?|the|option|choice)\s)* ["“(]?"""
_DENIAL_AFTER = r"""
    ["”)]? (?:,\showever,)?
    (?: \s(?:is|would\sbe|can\sbe)\s
        (?:wrong|incorrect|inappropriate|excluded|ruled\sout|not\s(?:the\s)?(?:correct|right|best|answer))
      | \sdoes(?:\snot|n['’]t)\s(?:fit|apply) | \sonly\sif
      | (?:[:,]\s|\s[-–—(]\s?|\.\sth(?:is|at)(?:\sis|['’]s)\s)
        (?:(?<=\w{2}[:,]\s)no|wrong|incorrect|not\sapplicable|ruled\sout) (?=[.,;:)]|$) )\b"""
_SECOND_THOUGHT = re.compile(r"\b(?:wait|actually|correction|on (?:reflection|second thought))\b[\s,.:!—-]*", re.I)
_DOUBT_IN_ANY_LANGUAGE = re.compile(
    rf"""{_DOUBT.pattern} | ؟ | [不没沒无無或吗嗎] | 非(?!常) | 如果
    | ない | なく | ません | または | 아니 | 않 | ไม่ | หรือ | ถ้า
    | (?<!\S)(?:नहीं|न|या|अगर|و?(?:ليس|ليست|لا|لم|لن|غير)|أو|إذا)(?![^\s.,।،])
    | \b(?:no|none|never|neither|unable|unclear|unsure|except|although|though|despite|less|little|partly|barely
        |opposite|unrelated|irrelevant|rule[sd]?\s(?:\w+\s)?out|mistaken?|a\sstretch|(?:poor|bad)\s(?:fit|match)
        |nicht|kein\w*|oder|pas|ou|non|não|niet|не|или)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_CONTRAST = re.compile(r"(?:[,(]\s?(?:and\s)?not|\brather\sthan|\binstead\sof)\b[^,.;:!?)\n]*", re.I)
_ASIDE = re.compile(r"^.*, so\b|\b(?:because|since|although|though|despite)\b[^,]*|: .*|^no,(?= (?:it|this) is)")
_ENGLISH = re.compile(r"\b(?:the|this|that|it|is|i|they|we|you)\b")
# There are too many ways to reject a label to list them. So in English, one of these must lead up to it.
_GIVES_A_LABEL = re.compile(
    r"""(?: ^ | [^\w\s"“'] | ['’]s
          | \b(?:is|are|(?<!to\s)be|(?:seem|appear)s\sto\sbe|seems|feels|sounds|as|to|for|under|in|into|with|about|like
               |towards?|so|say|it|this|we|would|has|(?:case|example)\sof
               |contains|expresses|describes|shows|concerns|suggests?|recommend) )
        (?: [\s"“'] | \b(?:an?|the|very|quite|clear|classic|typical|\w+ly)\b )* \Z""",
    re.VERBOSE,
)
# After a label that is only spoken of, as in "Sports is a red herring", "safe to say" or "a bug, but it works".
_IN_PASSING = re.compile(r" (?:is|would|can|to say)\b|.*\bbut\b")
_TURN = re.compile(r"^(?:however|but|yet)\b|\b(?:is|it's) (?:actually|really|in fact) an?\b|\bis not\W*$")
_AFTER_BUT = re.compile(r"\b(?:but|however)\b[^.!?]*")
_END_OF_SENTENCE = re.compile(r"(?<=[.!?؟।])\s|(?<=。)|\n")
_BOLD = re.compile(r"\*\*([^*\n]+)\*\*")
_END_OF_LABEL = rf"(?![{LETTERS}0-9]|['’.-][a-z0-9])"
_EVERYDAY_WORDS = {"yes", "no", "true", "false", "other", "none", "both", "all"}

_FILLERS = "options?|choices?|letter|both|so|therefore|clearly|definitely|probably|most|likely"
_BEFORE_A_LABEL = rf"""[\s"'“‘「(\[<>#:✅✔\ufe0f👉]|-\s|\\boxed|\b(?:{_FILLERS}),?\s"""
_CLOSE = r"""["'”’)\]]*"""
_AND = re.compile(rf"{_CLOSE}(?: *(?:[,;&+、和]|\band\b))+(?! *\n)", re.I)
_OR = re.compile(rf"{_CLOSE},? *(?:/|\bor\b|或)", re.I)
_END_OF_HEADING = re.compile(r"[.):,!\]、。।،]|\s[-–—(]| *$")
_VERB = re.compile(r"\)? (?:is|was|would|does)\b")
_NEXT_WORD = re.compile(r" +(?!(?:and|or|because|since|as|is|[b-z])\b)\w", re.I)
_ALSO_WORDS = {"a", "i", "no"}


class OfferedLabels:
    """The labels that a question offers, such as A to D, or yes and no."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = {folded(_unwrapped(label)): label for label in labels}
        self._start_a_review = {labels[0], *(label for label in labels if len(label) > 1)}
        names = "|".join(map(re.escape, sorted(self._labels, key=len, reverse=True)))
        self._label = re.compile(rf"(?:{_BEFORE_A_LABEL})*({names}){_END_OF_LABEL}", re.I)
        self._mention = re.compile(rf"(?<![{LETTERS}0-9-])(?:{names}){_END_OF_LABEL}")
        # A label that is also an everyday word or a small letter is not denied by "no other" or "not a prime".
        plain = (name for name in sorted(self._labels, key=len, reverse=True) if name not in _EVERYDAY_WORDS)
        deniable = "|".join(re.escape(one) if one[1:] else f"(?-i:{re.escape(one.upper())})" for one in plain)
        one = rf"(?<![\w-])({deniable or '(?!)'}){_END_OF_LABEL}"
        self._denial = re.compile(
            rf"(?!(?:{names})\b){_DENIAL_BEFORE}{one} | {one}{_DENIAL_AFTER}", re.I | re.VERBOSE | re.MULTILINE
        )

    def alone(self, text: str) -> Chosen:
        """The labels of a text that holds nothing else, such as `B`, `(b).`, `A, B and C` or `AC`."""
        text = _unwrapped(text).strip()
        chosen, end = self._listed(text)
        if chosen and not re.search(r"\w", text[end:]):
            return chosen
        letters = list(text.strip(":. ").replace(" ", ""))
        if letters == sorted(set(letters)) and all(one.isupper() and one.lower() in self._labels for one in letters):
            return frozenset(self._labels[letter.lower()] for letter in letters)
        return _NONE

    def chosen(self, reply: str, options: Mapping[str, str]) -> Chosen:
        """What the last marker, such as "Answer:", names. `options` gives a label for each `option_key`."""
        reply = reply.rpartition("</think>")[2]
        chosen = self._read(reply, options)
        _, *afterthoughts = _SECOND_THOUGHT.split(reply[-_NEAR:])
        return _NONE if afterthoughts and self._read(afterthoughts[-1], options) - chosen else chosen

    def _read(self, reply: str, options: Mapping[str, str]) -> Chosen:
        text = _unwrapped(reply).strip()
        markers = deque(filter(_is_asserted, _MARKER.finditer(text)), maxlen=_MOST_MARKERS)
        for marker in reversed(markers):
            if (chosen := self._after(marker, options)) is not None:
                return self._unless_denied(chosen, text[marker.end() :])
        lines = [line.strip()[:_NEAR] for line in text.splitlines() if line.strip()] or [""]
        if chosen := self.alone(lines[-1]) or self.alone(lines[0]) or _by_text(text, options) or self._in_prose(lines):
            return self._unless_denied(chosen, text)
        answer = _END_OF_SENTENCE.split(text[markers[-1].end() :].lstrip(": \n"))[0] if markers else text
        if len(answer) > _NEAR:
            return _NONE
        return self._unless_denied(self._only_one_named(answer, bold=_BOLD.findall(reply)), answer)

    def _unless_denied(self, chosen: Chosen, text: str) -> Chosen:
        denied = {folded(found[1] or found[2]) for found in self._denial.finditer(text[:_NEAR])}
        return _NONE if chosen & {self._labels.get(name) for name in denied} else chosen

    def _only_one_named(self, text: str, bold: Sequence[str]) -> Chosen:
        """For "This is a job for Plumbing, not Heating", in any language. Of several labels, a bold one is meant."""
        # The contrast ", not spam" stays if it is a label itself.
        text = _CONTRAST.sub(lambda found: found[0] if folded(found[0]).strip(",( ") in self._labels else "", text)
        sentences = [folded(one) for one in _END_OF_SENTENCE.split(self._denial.sub("", text))]
        named = {name for one in sentences for name in self._mention.findall(one)}
        if len(named) > 1:
            named &= set(map(option_key, bold))
        if len(named) != 1 or self._named_after_but(text) - named:
            return _NONE
        [name] = named
        # A letter, a number or an everyday word turns up in prose that chooses nothing.
        if len(name) < 2 or not any(map(str.isalpha, name)) or name in _EVERYDAY_WORDS:
            return _NONE
        naming = [one for one in sentences if name in self._mention.findall(one)]
        turns_away = any(map(_TURN.search, sentences[sentences.index(naming[-1]) + 1 :]))
        return _NONE if turns_away or any(map(self._is_in_doubt, naming)) else frozenset([self._labels[name]])

    def _is_in_doubt(self, sentence: str) -> bool:
        """Whether it names two labels, doubts one or only speaks of it. An aside such as "since…" doubts none."""
        main = _ASIDE.sub(lambda aside: aside[0] if self._mention.search(aside[0]) else "", sentence)
        mentions = list(self._mention.finditer(main))
        if len({one[0] for one in mentions}) > 1 or any(_IN_PASSING.match(main, one.end()) for one in mentions):
            return True
        if _ENGLISH.search(main) and not any(_GIVES_A_LABEL.search(main, 0, one.start()) for one in mentions):
            return True
        return bool(_DOUBT_IN_ANY_LANGUAGE.search(self._mention.sub(" ", main)))

    def _named_after_but(self, text: str) -> set[str]:
        """The words among the labels that a reply turns to, as in "It starts positive, but ends negative"."""
        turns = " ".join(_AFTER_BUT.findall(folded(text)))
        return {name for name in self._mention.findall(turns) if len(name) > 1 and name not in _EVERYDAY_WORDS}

    def _after(self, marker: re.Match[str], options: Mapping[str, str]) -> Chosen | None:
        """None if these words turn out to give no answer, so that an earlier one stands."""
        text = marker.string
        rest = text[marker.end() : marker.end() + _NEAR].lstrip(": \n")
        line = rest.partition("\n")[0]
        sentence = re.split(r"[.\n]", text[: marker.start()])[-1] + line.partition(".")[0]
        if marker[0].endswith("would be") and re.search(r"\bif\b", sentence, re.I):
            return None
        if len(listed := list(takewhile(bool, map(self._heading, rest.split("\n"))))) > 1:
            if re.search(r"(answer|option|choice)s", marker[0], re.I):
                return _NONE.union(*listed)
            if marker[0].endswith(":") and text.startswith("\n", marker.end()):
                return None  # As in "Let us check each answer:".
        if chosen := self.alone(line.partition("<")[0]) or self._stated(rest) or _by_text(line, options):
            return chosen
        return _NONE if _NO_ANSWER.match(rest) or self._label_at(rest, 0) else None  # The second is "A or B".

    def _in_prose(self, lines: list[str]) -> Chosen:
        """For a reply with no marker: "B. Paris", "B is correct", or "The capital is B" on its last or first line."""
        first, *later = map(self._heading, lines)
        others = [at for at, heading in enumerate(later, 1) if heading and heading != first]
        # A review of the options starts at A or at any word, and has no "Explanation:" to set the others apart.
        is_review = others and first <= self._start_a_review and not any(one[-1] == ":" for one in lines[: others[0]])
        if self._unless_denied(first, lines[0]) and not is_review:
            return first
        claims = {self._ending(line[: claim.start()]) for line in lines for claim in _CLAIM.finditer(line)}
        if claims := claims - {_NONE}:
            return _only(claims)
        if later and later[-1]:
            return _only({first, *later} - {_NONE})
        return self._statement(lines[-1]) or self._statement(lines[0])

    def _statement(self, line: str) -> Chosen:
        sure = [sentence for sentence in re.split(r"(?<=[.!?]) ", line) if not _DOUBT.search(sentence)]
        stated: set[Chosen] = set()
        for one in sure:
            if found := {self._heading(one[verb.end() :]) for verb in _STATEMENT.finditer(one)} - {_NONE}:
                stated |= found | {frozenset([self._labels[name]]) for name in self._named_after_but(one)}
        return _only(stated)

    def _stated(self, text: str) -> Chosen:
        """The labels that start a text, and any more as in "A) Two and C) Three"."""
        chosen, end = self._listed(text)
        if chosen and text[end : end + 1] == ")" and not self._label_at(text, end + 1):  # Not "C) Both A) and B)".
            line = text[end:].partition("\n")[0].partition(". ")[0]
            for joint in re.finditer(r"(?:,|;|\band) (?=\(?\w\))", line):
                if (label := self._label.match(line, joint.end())) and not _VERB.match(line, label.end()):
                    chosen |= self.alone(label[1])
        return chosen

    def _heading(self, line: str) -> Chosen:
        chosen, end = self._listed(line)
        return chosen if _END_OF_HEADING.match(line, end) else _NONE

    def _ending(self, words: str) -> Chosen:
        clause = re.split(r"[.;:!] ", words[-100:])[-1]
        endings = (self.alone(clause[start.start() :]) for start in re.finditer(r"(?<![\w'’])\w", clause))
        return _NONE if _DOUBT.search(clause) else next(filter(None, endings), _NONE)

    def _listed(self, text: str) -> tuple[Chosen, int]:
        """The labels that are listed at the start of a text, and where they end. "A or B" lists none."""
        chosen: set[str] = set()
        at = end = 0
        while label := self._label_at(text, at):
            if chosen and "," in text[end : label.end()] and _VERB.match(text, label.end()):
                break  # As in "B, and C is wrong".
            chosen.add(self._labels.get(folded(label[1]), label[1]))
            end = label.end()
            if (other := _OR.match(text, end)) and self._label_at(text, other.end()):
                return _NONE, end
            if not (separator := _AND.match(text, end)):
                break
            at = separator.end()
        return frozenset(chosen), end

    def _label_at(self, text: str, at: int) -> re.Match[str] | None:
        """None for an English word that only looks like a label, as in "a prime", "I think" or "no idea"."""
        label = self._label.match(text, at)
        return None if label and label[1].lower() in _ALSO_WORDS and _NEXT_WORD.match(text, label.end()) else label


def option_key(text: str) -> str:
    """Equal for an option's text and a reply that repeats it."""
    return folded(_unwrapped(text)).strip(". ")


def _is_asserted(marker: re.Match[str]) -> bool:
    return not _NOT_ASSERTED.search(marker.string, max(0, marker.start() - 60), marker.start())


def _by_text(text: str, options: Mapping[str, str]) -> Chosen:
    label = options.get(option_key(text)) if options else None
    return frozenset([label]) if label else _NONE


def _only(choices: set[Chosen]) -> Chosen:
    return next(iter(choices)) if len(choices) == 1 else _NONE


def _unwrapped(text: str) -> str:
    """The text without Markdown and LaTeX. A bold letter gets brackets, which tell it from a word."""
    text = _BOLD_LETTER.sub(r"(\1)", unicodedata.normalize("NFKC", text).replace("\r\n", "\n"))
    text = OPTIONAL_ARABIC_SIGNS.sub("", text)
    text = re.sub(r"(?<=\b[Ii]s)n['’]t\b", " not", text)  # "It isn't spam" names the label "not spam".
    return re.sub(r"[ {_]+", " ", _MARKUP.sub("", text))
