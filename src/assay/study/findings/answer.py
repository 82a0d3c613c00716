"""A study's answer: what the data say of its primary outcome and of correctness, and then of the rest."""

import math
from collections.abc import Iterator, Mapping, Sequence

from assay.files.markdown import escaped
from assay.study.design import Measure
from assay.study.figures import named, readable
from assay.study.findings.effects import Effect, EffectAnalysis, Lead, Rule
from assay.study.findings.grouping import Finding, findings_of
from assay.study.findings.wording import caveats, finding_title, lead_text, means, reach, statement
from assay.study.power import what_it_can_find
from assay.study.results import StudyResults
from assay.text import counted

_MOST_IN_FULL = 3
_MOST_CELLS_NAMED = 3


class StudyAnswer:
    def __init__(
        self, results: StudyResults, analysis: EffectAnalysis, findings: Mapping[str, Finding], leads: Sequence[Lead]
    ) -> None:
        """`findings` are by their ids."""
        self._results, self._compared = results, analysis.results
        self._findings = findings
        self._leads = [lead for lead in leads if analysis.is_asked(lead.effect.hypothesis)]
        outcomes = results.source.outcomes
        self._key = [one for one in outcomes if one in (outcomes[0], results.source.correctness)]
        on_key = {
            name: effects
            for name, finding in findings.items()
            if (effects := [one for one in finding.all if one.hypothesis.outcome in self._key])
        }
        self._on_key = [effect for effects in on_key.values() for effect in effects]
        chosen = on_key or {name: finding.effects for name, finding in findings.items()}
        self._in_full = {name: _worth_telling(chosen[name]) for name in list(chosen)[:_MOST_IN_FULL]}

    def markdown(self) -> str:
        unmoved = " ".join(self._unmoved())
        found = [self._told(name, effects) for name, effects in self._in_full.items()]
        rest = " ".join([*self._still_open(), *self._what_is_lacking()])
        if not found:
            return " ".join(filter(None, ["None yet.", unmoved, rest]))
        told = [effect for effects in self._in_full.values() for effect in effects]
        opening = [*found, unmoved] if self._on_key else [f"{unmoved} Other outcomes differ.", *found]
        return "\n\n".join(filter(None, [*opening, reach(told, self._compared), self._other_findings(), rest]))

    def in_short(self) -> str:
        """Only the first claim, and no ids, as findings.md may not have them yet."""
        parts = [] if self._on_key else [*self._unmoved()]
        if (told := next(iter(self._in_full.values()), None)) is None:
            return " ".join(["None yet.", *parts, *self._what_is_lacking()]).rstrip()
        claim = [statement(told[0], self._compared), reach(told[:1], self._compared)]
        warnings = [f"Caveat: {one}" for one in caveats(told[:1], self._compared)]
        return " ".join([*parts, *claim, *warnings, *self._what_is_lacking()]).rstrip()

    def _told(self, name: str, told: Sequence[Effect]) -> str:
        results = self._compared
        blocks = [text for one in told for text in (statement(one, results), means(one, results)) if text]
        untold = {one.hypothesis.outcome.name: one.hypothesis.outcome for one in self._findings[name].all}
        for one in told:
            untold.pop(one.hypothesis.outcome.name, None)
        also = [f"The same effect shows in {', '.join(map(named, untold.values()))}."] * bool(untold)
        warnings = [f"Caveat: {one}" for one in caveats(self._findings[name].all, results)]
        blocks[0] += f" See {name}."
        return "\n\n".join(filter(None, [*blocks, " ".join([*also, *warnings])]))

    def _unmoved(self) -> Iterator[str]:
        """The key outcomes on which nothing is found."""
        for outcome in self._key:
            if any(effect.hypothesis.outcome == outcome for effect in self._on_key):
                continue
            subject = self._subject(outcome)
            values = {value for own in self._results.figures(outcome).values() for value in own.samples.values()}
            if len(values) == 1:
                yield f"Every run has {readable(values.pop(), outcome)} for {subject}."
            else:
                yield f"{'No difference is established in' if values else 'No run has a value for'} {subject}."

    def _subject(self, outcome: Measure) -> str:
        return f"the primary outcome, {named(outcome)}" if outcome == self._key[0] else named(outcome)

    def _other_findings(self) -> str:
        items = [
            f"- {finding_title(finding)} ({name}{', with caveats' * bool(caveats(finding.effects, self._compared))})."
            for name, finding in self._findings.items()
            if name not in self._in_full
        ]
        return "Also found:\n\n" + "\n".join(items) if items else ""

    def _still_open(self) -> Iterator[str]:
        """On each key outcome, the largest difference that is likely but not settled. Failing all, the nearest."""
        settled = {effect.hypothesis.key[:2] for effect in self._on_key}
        leads = [lead for lead in self._leads if lead.effect.hypothesis.key[:2] not in settled]
        leads.sort(key=lambda lead: (len(lead.effect.hypothesis.factors), lead.replicates or math.inf))
        likely = [lead for lead in leads if lead.effect.interval and math.prod(lead.effect.interval) > 0]
        likely.sort(key=lambda lead: (-len(lead.effect.hypothesis.factors), abs(lead.effect.contrast.difference)))
        largest = {lead.effect.hypothesis.outcome.name: lead for lead in likely}
        on_key = [largest[outcome.name] for outcome in self._key if outcome.name in largest]
        for lead in on_key or ([] if self._findings else leads[:1]):
            yield f"Still open: {lead_text(lead, self._compared)}"
            yield from (f"Caveat: {one}" for one in caveats([lead.effect], self._compared))

    def _what_is_lacking(self) -> Iterator[str]:
        results, study = self._results, self._results.study
        if missing := study.target - results.progress:
            full = set(results.full)
            short = [escaped(cell.label) for cell in study.cells if cell not in full]
            which = " and ".join(short) if len(short) <= _MOST_CELLS_NAMED else counted(len(short), "cell")
            yield f"The study lacks {counted(missing, 'run')}, so this leaves out {which}."
        elif not self._on_key and (self._findings or not self._leads):
            yield what_it_can_find(results)


def short_answer(results: StudyResults, rule: Rule) -> str:
    analysis = EffectAnalysis(results, rule)
    return StudyAnswer(results, analysis, {finding_title(one): one for one in findings_of(analysis)}, []).in_short()


def _worth_telling(effects: Sequence[Effect]) -> list[Effect]:
    """An effect over all tasks stands for those on each, and those on each for how it varies between them."""
    first = effects[0].hypothesis
    return [
        one
        for one in effects
        if one.hypothesis.outcome != first.outcome or bool(one.hypothesis.group.size) == bool(first.group.size)
    ]
