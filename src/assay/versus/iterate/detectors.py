"""The detectors for essays: work that did the text no good, and judges that went by something else."""

import re
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from assay.engine.journal.traces import Exchange, Trace
from assay.engine.workflows.tags import tagged
from assay.iterate.changes import similarity
from assay.iterate.detectors import Detector, Flag, FlagKind
from assay.iterate.traces import TracedRun, end_of, reply_text, start_of
from assay.llm.messages import Outcome
from assay.research.matching import quotes
from assay.text import count_words, counted, phrases, sentences, split_words, words
from assay.versus.iterate.runs import CLOSER, at_stage, opening_of, pair_of
from assay.versus.judges.judge import both_orders
from assay.versus.writers.stages import TAG

_KINDS: dict[str, FlagKind] = {
    "source_speculation": (4, "prompt_iteration", "Tell the stage to back each point with a passage and a criterion."),
    "ignored_research": (3, "prompt_iteration", "Tell the closer to pick out the findings that matter, and use them."),
    "undone_edit": (3, "structural_change", "Add an arbiter, whose rulings hold from round to round."),
    "duplicate_critiques": (2, "structural_change", "Give each critic a speciality of its own."),
    "idle_edit": (2, "structural_change", "Lower the budget, since this round did nothing."),
    "length_miss": (2, "prompt_iteration", "Tell the stage to share out the target among the parts before it writes."),
    "order_dependence": (1, "prompt_iteration", "Nothing yet: it counts as a tie. `assay versus report` has the rate."),
}

_ALIKE = 0.5
_LENGTH_TOLERANCE = 0.2  # Twice what writers are allowed.
_PHRASE_WORDS = 4
_PHRASES_IN_A_PASSAGE = 8
_FEWEST_OWN_TERMS = 3
_SHARE_OF_TERMS_IF_USED = 0.4
_TERMS_THAT_ARE_PLENTY = 8
_PASSAGE_WORDS = 60
_STEM_LETTERS = 6
_PAGE = re.compile(r"^\W*?\[([0-9a-f]{8})\]", re.MULTILINE)

_MACHINE = r"(?:(?-i:AI)|A\.I\.|LLM|language model|machine|chatbot|ChatGPT|GPT(?:-\w+)?|Claude)"
_MAKER = rf"(?:{_MACHINE}|human|person|(?:real|original|actual) (?:author|essay|ending|text|continuation)|original)"
_SIDE = r"(?:(?-i:\b[AB]\b)|\b(?:continuation|text|former|latter|first|second|one|other|it|this|prose)\b)"
_FILLER = r"(?:\s+(?:an?|the|like|as|if|it|to|be|have|been|very|most|more|almost|typical|of|work|output|\w+ly))*"
# The maker must end its phrase: "reads like an AI" is a guess, and "reads like an AI policy paper" is not.
_ENDS = r"(?:[- ](?:written|generated|authored|made|wrote|output|prose|writing|text|writer|author)\b|\s*(?:[.,;:)—]|$))"
_GUESS = re.compile(
    rf"{_SIDE}(?:\s+\w+ly)?\s+(?:is|was|reads|sounds|seems|looks|feels|appears|(?:must|may|might|could) be){_FILLER}"
    rf"(?:\s+(?:written|generated|produced) by{_FILLER}|\s+from{_FILLER})?\s+(?P<maker>{_MAKER}){_ENDS}"
    rf"|\b(?:hallmarks?|tells?|telltale signs?|fingerprints?|smacks?) of{_FILLER}\s+{_MACHINE}{_ENDS}"
    rf"|\b(?:an? {_MACHINE}|a human|a person)(?:\s+\w+ly)?\s+(?:wrote|generated|produced)\s+(?:the\s+)?{_SIDE}",
    re.IGNORECASE,
)
_AS_PRAISE = re.compile(r"(?<!the )\b(?:original|human)\W*$", re.IGNORECASE)  # As in "B is more original."
_DISCLAIMER = re.compile(r"\b(?:whether|regardless|no guess|not guess|irrelevant)\b", re.IGNORECASE)


class _Edit(NamedTuple):
    exchange: Exchange
    before: str
    after: str


def _find(trace: Trace) -> list[Flag]:
    of_writers = (_duplicate_critiques, _fruitless_edits, _ignored_research, _length_miss)
    traced = TracedRun(trace)
    return [flag for find in (*of_writers, _source_speculation, _order_dependence) for flag in find(traced)]


ESSAYS = Detector(_find, _KINDS)


def _duplicate_critiques(traced: TracedRun) -> Iterator[Flag]:
    notes = [(one, tagged(reply_text(one), "critique") or reply_text(one)) for one in _complete(traced, "critic")]
    flagged = set()
    for (first, said), (second, said_again) in combinations(notes, 2):
        same_round = first.step.rpartition("/")[0] == second.step.rpartition("/")[0]
        if same_round and second.id not in flagged and (share := similarity(said, said_again)) >= _ALIKE:
            flagged.add(second.id)
            problem = f"This critique shares {share:.0%} of its wording with {first.step}."
            yield Flag.on(second, "duplicate_critiques", problem, start_of(said_again), wasted=True)


def _fruitless_edits(traced: TracedRun) -> Iterator[Flag]:
    edits = []
    for exchange in _complete(traced, "editor"):
        before, after = tagged(traced.request(exchange).text, "draft"), tagged(reply_text(exchange), TAG)
        if before and after:
            edits.append(_Edit(exchange, before, after))
    for number, edit in enumerate(edits):
        if words(edit.before) == words(edit.after):
            problem = "The edit changed nothing, so the round bought nothing."
            yield Flag.on(edit.exchange, "idle_edit", problem, start_of(edit.after), wasted=True)
        elif flag := next(filter(None, (_undoing(earlier, edit) for earlier in reversed(edits[:number]))), None):
            yield flag


def _length_miss(traced: TracedRun) -> Iterator[Flag]:
    text, opening = traced.trace.output, opening_of(traced)
    if opening and isinstance(text, str) and traced.steps:
        length, target = count_words(text), opening.target_words
        if abs(length - target) > _LENGTH_TOLERANCE * target:
            ending, newest_first = end_of(text), list(reversed(traced.steps.values()))
            wrote_it = (
                one for one in newest_first if one.outcome is Outcome.COMPLETE and quotes(ending, reply_text(one))
            )
            problem = f"The text has {length:,} words, and its target is {target:,}."
            yield Flag.on(next(wrote_it, newest_first[0]), "length_miss", problem, ending)


def _ignored_research(traced: TracedRun) -> Iterator[Flag]:
    """A page counts as used if the closer cites it, or takes up terms that only the research could have given it."""
    last_of_each = {one.step.partition(CLOSER)[0]: one for one in at_stage(traced, CLOSER)}
    for exchange in last_of_each.values():
        request, reply = traced.request(exchange), reply_text(exchange)
        research = tagged("\n".join(message.text for message in request.messages), "research")
        if not research or request.top_logprobs or exchange.outcome is not Outcome.COMPLETE:
            continue
        known = _terms(request.text.replace(research, ""))
        _, *ids_and_texts = _PAGE.split(research)
        pages = dict(zip(ids_and_texts[::2], ids_and_texts[1::2], strict=True))
        new = {page: terms for page, text in pages.items() if len(terms := _terms(text) - known) >= _FEWEST_OWN_TERMS}
        cited = any(page in reply for page in pages)
        if new and not cited and not any(_takes_up(reply, terms) for terms in new.values()):
            problem = f"The closer was given {counted(len(pages), 'page')} of research, and used none."
            yield Flag.on(exchange, "ignored_research", problem, start_of(pages[next(iter(new))]))


def _undoing(earlier: _Edit, later: _Edit) -> Flag | None:
    first, edited, second, last = (
        phrases(text, _PHRASE_WORDS) for text in (earlier.before, earlier.after, later.before, later.after)
    )
    restored, added = (first - edited - second) & last, edited - first
    if len(restored) >= _PHRASES_IN_A_PASSAGE:
        problem = f"This edit puts back what {earlier.exchange.step} cut."
        return Flag.on(later.exchange, "undone_edit", problem, _sentence_with(restored, later.after))
    # Rewriting an addition is ordinary editing. Only going back to the text before it is not.
    withdrawn = (added & second) - last
    if len(withdrawn) >= max(_PHRASES_IN_A_PASSAGE, 0.75 * len(added)) and len(last - first) < len(second - first) / 2:
        problem = f"This edit takes out what {earlier.exchange.step} added."
        return Flag.on(later.exchange, "undone_edit", problem, _sentence_with(withdrawn, later.before))
    return None


def _takes_up(reply: str, terms: set[str]) -> bool:
    """Within one passage, since a whole essay on the same subject has most words somewhere."""
    written = split_words(reply)
    passages = (" ".join(written[at : at + _PASSAGE_WORDS]) for at in range(0, len(written), _PASSAGE_WORDS // 4))
    enough = min(max(2, _SHARE_OF_TERMS_IF_USED * len(terms)), _TERMS_THAT_ARE_PLENTY)
    return any(len(terms & _terms(passage)) >= enough for passage in passages)


def _sentence_with(wanted: set[tuple[str, ...]], text: str) -> str:
    return start_of(max(sentences(text), key=lambda sentence: len(phrases(sentence, _PHRASE_WORDS) & wanted)))


def _complete(traced: TracedRun, stage: str) -> list[Exchange]:
    return [exchange for exchange in at_stage(traced, stage) if exchange.outcome is Outcome.COMPLETE]


def _terms(text: str) -> set[str]:
    """Longer words, cut short so that `measured` and `measurement` are one."""
    return {word[:_STEM_LETTERS] for word in words(text) if _is_long(word)}


def _is_long(word: str) -> bool:
    """From Hebrew on, Unicode's scripts need fewer characters for a word, and take two or three bytes for each."""
    return len(word.encode() if word >= "\u0590" else word) >= _STEM_LETTERS


def _source_speculation(traced: TracedRun) -> Iterator[Flag]:
    if (pair := pair_of(traced)) is None:
        return
    material = f"{pair.opening}\n{pair.a}\n{pair.b}"  # An essay can itself be about who writes what.
    for exchange in traced.steps.values():
        for sentence in sentences(reply_text(exchange)):
            guess = _GUESS.search(sentence)
            if guess and not (
                _AS_PRAISE.search(guess[0]) or _DISCLAIMER.search(sentence) or quotes(guess[0], material)
            ):
                yield Flag.on(exchange, "source_speculation", "The judge guesses who wrote a text.", start_of(sentence))
                break


def _order_dependence(traced: TracedRun) -> Iterator[Flag]:
    if pair_of(traced) and traced.trace.output and traced.steps:
        shown, swapped = (verdict.label for verdict in both_orders(traced.trace.output))
        if shown and swapped and shown.verdict == swapped.verdict != "tie":
            last = traced.steps[max(traced.steps)]
            problem = f"The judge chose {shown.verdict} in both orders, so it went by position."
            yield Flag.on(last, "order_dependence", problem, end_of(reply_text(last)))
