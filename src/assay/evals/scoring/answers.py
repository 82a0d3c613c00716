"""The scorers that compare a reply's text with a target. They call no model, and docs/scorers.md gives their rules."""

import json
import re
import shlex
import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import zip_longest
from typing import Any

from assay.errors import UsageError, unknown_name
from assay.evals.data.fields import as_text, composed, lookup
from assay.evals.samples import Sample
from assay.evals.scoring.choices import LETTERS, OfferedLabels, option_key
from assay.evals.scoring.numerals import Number, last_number
from assay.evals.scoring.scores import Result, Score, Scorer
from assay.files.json import parse_json
from assay.llm.schemas import unfenced
from assay.text import comparable, folded, one_line, spaced

NAMES = ("exact", "contains", "number", "choice", "f1", "json", "regex")

_QUOTED_CHARACTERS = 60
_MOST_LABELS_SUGGESTED = 20
_NO_TARGET = "The target is empty. Fill it in, or take the row out."
_ARTICLES = {"a", "an", "the"}
_AROUND_JSON = re.compile(r'\A\s*<think>.*?</think>|(?:(?<=})|(?<="]))`?\.?\s*\Z', re.DOTALL)
"""A model's thinking, and the end of a sentence that finishes on the JSON."""
_LETTER = f"[{LETTERS}]"
_ARABIC_PREFIXES = "[وف]?[بلك]?(?:ال)?"  # "And", "in", "the" and the like are joined to the next word.


class UnknownLabel(UsageError):
    """A target is none of the labels of `choice`."""


def labels_advice(samples: Iterable[Sample]) -> str:
    """The scorer that names every label in the data, if they are few. A misspelt one shows up in it too."""
    targets = (sample.target if isinstance(sample.target, list) else [sample.target] for sample in samples)
    spellings = Counter(text for own in targets for one in own if (text := as_text(one).strip()))
    commonest = {option_key(text): text for text, _ in reversed(spellings.most_common())}
    if not 2 <= len(commonest) <= _MOST_LABELS_SUGGESTED or any("," in text for text in spellings):
        return ""
    scorer = shlex.quote(f"choice:{','.join(sorted(commonest.values()))}")
    return f" For the targets in the data, that is `--score {scorer}`."


class TextScorer(Scorer):
    """`spec` is one of `NAMES`, `regex:PATTERN`, or `choice:LABEL,LABEL`."""

    needs_target = is_fraction = True

    read_target: Callable[[Any, Mapping[str, Any]], Any]
    """From a target and its row, what replies are compared with. It raises `UsageError` if no reply could be."""
    _compare: Callable[[str, Any], Score]

    def __init__(self, spec: str) -> None:
        self.name, colon, argument = spec.partition(":")
        if self.name == "regex":
            self.read_target, self._compare = _texts, partial(_regex, _pattern(composed(argument)))
        elif self.name == "choice":
            labels = tuple(label.strip() for label in argument.split(",") if label.strip())
            if colon and len(labels) < 2:
                raise UsageError("Give choice two or more labels, as in choice:yes,no.")
            self.read_target, self._compare = partial(_target_choice, labels), _choice
        elif self.name not in _PLAIN_SCORERS:
            raise unknown_name("scorer", self.name, NAMES)
        elif colon:
            raise UsageError(f"The scorer {self.name} takes nothing after a colon.")
        else:
            self.read_target, self._compare = _PLAIN_SCORERS[self.name]

    def check(self, sample: Sample) -> None:
        self.read_target(sample.target, sample.row)

    def score(self, result: Result) -> Score:
        return self.grade(as_text(result.output), result.sample.target, result.sample.row)

    def grade(self, output: str, target: Any, row: Mapping[str, Any] | None = None) -> Score:
        expected = self.read_target(target, row or {})
        return self._compare(composed(output), expected) if output.strip() else Score.unreadable("The output is empty.")


def _graded(is_right: bool, answer: str, expected: str) -> Score:
    return Score(float(is_right), f"Answered {answer}." if is_right else f"Answered {answer}, not {expected}.")


def _quoted(*texts: str) -> str:
    return " or ".join([f"'{one_line(text, _QUOTED_CHARACTERS)}'" for text in texts[:3]])


def _texts(target: Any, row: Mapping[str, Any]) -> list[str]:
    """The answers that count as right: the target, or each item of a list."""
    texts = []
    for one in target if isinstance(target, list) else [target]:
        if isinstance(one, dict | list):
            advice = "Name one, as in --target answer.text, or use --score json."
            raise UsageError(f"The target has fields of its own. {advice}")
        texts.append(composed(as_text(one).strip()))
        if isinstance(one, bool):
            texts.append(str(one))  # Both true and True.
    if not texts or not all(texts):
        raise UsageError(_NO_TARGET)
    return texts


def _exact(output: str, targets: list[str]) -> Score:
    answer = output.strip()
    if answer in targets or not (alike := [one for one in targets if _quoted(one) == _quoted(answer)]):
        return _graded(answer in targets, _quoted(answer), _quoted(*targets))
    at = next(at for at, (one, other) in enumerate(zip_longest(answer, alike[0])) if one != other)
    ours, theirs = (ascii(text[at : at + 5]) for text in (answer, alike[0]))
    return Score(0.0, f"It looks like the target, but from character {at + 1:,} it has {ours}, not {theirs}.")


def _contains(output: str, targets: list[str]) -> Score:
    text = _comparable(output)
    if found := [target for target in targets if re.search(_whole(_comparable(target) or target), text)]:
        return Score(1.0, f"The output contains {_quoted(found[0])}.")
    return Score(0.0, f"The output does not contain {_quoted(*targets)}.")


def _comparable(text: str) -> str:
    return re.sub("[−‐–]", "-", folded(comparable(text)).replace("’", "'"))


def _whole(target: str) -> str:
    """A pattern for the target where it is not part of a longer word or number. Markdown may divide it."""
    before = r"(?<!\d)(?<!\d[.,])(?<!(?<!\w)[-.])" if target[0].isdigit() else ""
    after = r"(?![.,]?\d)" if target[-1].isdigit() else ""
    if re.match(_LETTER, target[0]):
        before = f"(?<!{_LETTER}){_ARABIC_PREFIXES}"
    if re.match(_LETTER, target[-1]):
        after = rf"(?!{_LETTER}|'t\b|\+\+|#)"  # "Can't" does not contain "can", nor "C++" "C".
    return before + "[*_`]* [*_`]*".join(map(re.escape, target.split(" "))) + after


def _pattern(source: str) -> re.Pattern[str]:
    try:
        pattern = re.compile(source)
    except (re.error, OverflowError, RecursionError) as error:
        raise UsageError(f"The pattern of regex:{source} is not valid: {error}.") from error
    if not pattern.groups:
        raise UsageError(r"The scorer regex needs a pattern with a group for the answer, as in 'regex:Answer: (\w+)'.")
    return pattern


def _regex(pattern: re.Pattern[str], output: str, targets: list[str]) -> Score:
    answers = [match[1] for match in pattern.finditer(output)]
    if not answers or answers[-1] is None:
        return Score.unreadable(f"The pattern finds no answer in {_quoted(output)}.")
    return _exact(answers[-1], targets)


def _target_number(target: Any, row: Mapping[str, Any]) -> list[Number]:
    numbers = []
    for text in _texts(target, row):
        if (number := last_number(text)) is None or text == "#DIV/0!":  # A spreadsheet's error, not the number 0.
            raise UsageError(f"The target {_quoted(text)} does not end on a number that can be read.")
        numbers.append(number)
    return numbers


def _number(output: str, targets: list[Number]) -> Score:
    if (answer := last_number(output)) is None:
        if any(map(str.isdigit, output)):
            return Score.unreadable("Its last number is too long to read, or is part of a formula.")
        return Score.unreadable(f"No number can be read in {_quoted(output)}.")
    is_right = any(_same_number(answer, target) for target in targets)
    return _graded(is_right, one_line(answer.written, 60), one_line(" or ".join(one.written for one in targets), 60))


def _same_number(one: Number, other: Number) -> bool:
    """A bare number may leave the scale unsaid, so 20% equals both 20 and 0.2, and 3 million both 3 and 3,000,000."""
    if 1 in (one.scale, other.scale) and one.value == other.value:
        return True
    return one.value * one.scale == other.value * other.scale


@dataclass(frozen=True)
class _MultipleChoice:
    labels: OfferedLabels
    options: dict[str, str]
    """The label of each option, by its text."""
    right: frozenset[str]


_labels = lru_cache(maxsize=64)(OfferedLabels)


def _target_choice(given: tuple[str, ...], target: Any, row: Mapping[str, Any]) -> _MultipleChoice:
    listed = lookup(row, "choices", lookup(row, "options"))
    texts = [as_text(one) for one in listed] if isinstance(listed, list) else []
    offered = given or tuple(string.ascii_uppercase[: len(texts) or 10])
    labels = _labels(offered)
    options = {option_key(text): label for text, label in zip(texts, offered, strict=False)}
    right: set[str] = set()
    for text in _texts(target, row):
        # A number beside a list of options could be an option's text or its position, so it is taken for neither.
        by_text = [options[key]] if (key := option_key(text)) in options and not text.isdigit() else []
        if not (found := labels.alone(text) or by_text):
            raise UnknownLabel(
                f"The target {_quoted(text)} is none of the labels {', '.join(offered)}. "
                "Name the labels that the prompt offers, as in choice:yes,no or choice:0,1,2,3."
            )
        right.update(found)
    return _MultipleChoice(labels, options, frozenset(right))


def _choice(output: str, question: _MultipleChoice) -> Score:
    if not (chosen := question.labels.chosen(output, question.options)):
        return Score.unreadable(f"No label is clearly chosen in {_quoted(output)}.")
    return _graded(chosen == question.right, ", ".join(sorted(chosen)), ", ".join(sorted(question.right)))


def _target_tokens(target: Any, row: Mapping[str, Any]) -> list[Counter[str]]:
    if not all(tokens := [_tokens(text) for text in _texts(target, row)]):
        raise UsageError(f"The target {_quoted(as_text(target))} has no words.")
    return tokens


def _tokens(text: str) -> Counter[str]:
    """Words without case, punctuation or English articles. A number keeps its sign and decimal point."""
    text = re.sub(r"(?<=\d),(?=\d{3})|(?<=[^\W\d])[.'](?=\w)", "", _comparable(spaced(text)))
    kept = {match.start() for match in re.finditer(r"(?:(?<!\w)-|(?<=\d)\.)(?=\d)", text)}
    bare = (" " if _is_punctuation(one) and at not in kept else one for at, one in enumerate(text))
    words = "".join(bare).split()
    return Counter([word for word in words if word not in _ARTICLES] or words)


def _is_punctuation(character: str) -> bool:
    return character in string.punctuation or unicodedata.category(character).startswith("P")


def _f1(output: str, targets: list[Counter[str]]) -> Score:
    answer = _tokens(output)
    grades = []
    for target in targets:
        shared, given, wanted = (answer & target).total(), answer.total(), target.total()
        reason = f"Words in common: {shared}, of the output's {given} and the target's {wanted}."
        grades.append(Score(2 * shared / (given + wanted), reason))
    return max(grades, key=lambda grade: grade.value or 0)


def _target_json(target: Any, row: Mapping[str, Any]) -> Any:
    if not as_text(target).strip():
        raise UsageError(_NO_TARGET)
    return parse_json(target, "The target") if isinstance(target, str) else target


def _json(output: str, target: Any) -> Score:
    try:
        answer = parse_json(unfenced(_AROUND_JSON.sub("", output)), "The output")
    except UsageError as error:
        return Score.unreadable(one_line(str(error)))
    difference = _difference(composed(answer), composed(target), "$")
    return Score(0.0, one_line(difference)) if difference else Score(1.0, "The JSON equals the target.")


def _difference(answer: Any, target: Any, path: str) -> str | None:
    """The first place where two JSON values differ. 1 equals 1.0, but not true."""
    if isinstance(answer, dict) and isinstance(target, dict):
        if odd := sorted(answer.keys() ^ target.keys()):
            return f"{path}.{odd[0]} is {'missing' if odd[0] in target else 'not in the target'}."
        inner = (_difference(answer[key], value, f"{path}.{key}") for key, value in target.items())
    elif isinstance(answer, list) and isinstance(target, list):
        if len(answer) != len(target):
            return f"{path} has length {len(answer)}, not {len(target)}."
        inner = (_difference(answer[at], value, f"{path}[{at}]") for at, value in enumerate(target))
    elif answer == target and isinstance(answer, bool) == isinstance(target, bool):
        return None
    else:
        given, right = (one_line(json.dumps(one, ensure_ascii=False), 60) for one in (answer, target))
        return f"{path} is {given}, not {right}."
    return next(filter(None, inner), None)


_PLAIN_SCORERS: dict[str, tuple[Callable[..., Any], Callable[..., Score]]] = {
    "exact": (_texts, _exact),
    "contains": (_texts, _contains),
    "number": (_target_number, _number),
    "f1": (_target_tokens, _f1),
    "json": (_target_json, _json),
}
