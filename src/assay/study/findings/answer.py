"""A study's answer. It speaks first of the key outcomes, which are the primary one and correctness."""

import math
from collections.abc import Iterator, Mapping, Sequence

from assay.files.markdown import escaped
from assay.study.design import Measure
from assay.study.figures import named, readable
from assay.study.findings.caveats import caveats
from assay.study.findings.effects import Effect, EffectAnalysis, Lead, Rule
from assay.study.findings.grouping import Finding, findings_of
from assay.study.findings.wording import (
    also_moved,
    finding_title,
    lead_text,
    means,
    range_of_means,
    ranking,
    reach,
    statement,
)
from assay.study.power import what_it_can_find
from assay.study.results import StudyResults
from assay.text import counted, joined

_MOST_IN_FULL = 3
_MOST_CELLS_NAMED = 3


class StudyAnswer:
    def __init__(
        self, results: StudyResults, analysis: EffectAnalysis, findings: Mapping[str, Finding], leads: Sequence[Lead]
    ) -> None:
        """`findings` are by their ids."""
        self._results, self._analysis, self._compared = results, analysis, analysis.results
        self._findings = findings
        self._leads = [lead for lead in leads if analysis.is_asked(lead.effect.hypothesis)]
        outcomes = results.source.outcomes
        self._key = [one for one in outcomes if one in (outcomes[0], results.source.correctness)]
        on_key = {
            name: effects
            for name, finding in findings.items()
            if (effects := [one for one in finding.all if one.outcome in self._key])
        }
        self._on_key = [effect for effects in on_key.values() for effect in effects]
        chosen = on_key or {name: finding.effects for name, finding in findings.items()}
        self._in_full = {name: _worth_telling(chosen[name]) for name in list(chosen)[:_MOST_IN_FULL]}

    def markdown(self) -> str:
        unsettled = [*self._without_a_finding(), *self._missing_runs(), *self._still_open(), *self._power()]
        if not self._in_full:
            return " ".join(["None yet.", *unsettled])
        found = [self._in_detail(name, effects) for name, effects in self._in_full.items()]
        if self._on_key:
            opening = [*found, " ".join(unsettled)]
        else:
            opening = [" ".join([*unsettled, "Other outcomes differ."]), *found]
        effects = [effect for finding in self._findings.values() for effect in finding.all]
        effects += [one for one in self._analysis.strongest if one.outcome in self._key]
        blocks = [*opening, self._other_findings(), self._other_outcomes(), reach(effects, self._compared)]
        return "\n\n".join(filter(None, blocks))

    def in_short(self) -> str:
        """Only the first claim, and no ids, as findings.md may not have them yet."""
        parts = [] if self._on_key else [*self._without_a_finding()]
        lacking = [*self._missing_runs(), *self._power()]
        if (told := next(iter(self._in_full.values()), None)) is None:
            return " ".join(["None yet.", *parts, *lacking])
        claim = [statement(told[0], self._compared), reach(told[:1], self._compared)]
        warnings = [f"Caveat: {one}" for one in caveats(told[:1], self._compared)]
        return " ".join([*parts, *claim, *warnings, *lacking])

    def _in_detail(self, name: str, told: Sequence[Effect]) -> str:
        results, finding, blocks = self._compared, self._findings[name], list[str]()
        for effect in told:
            sentences = [ranking(effect, results), statement(effect, results), "" if blocks else f"See {name}."]
            blocks += [" ".join(filter(None, sentences)), means(effect, results)]
        blocks.append(also_moved(finding, told))
        blocks += [f"Caveat: {one}" for one in caveats(finding.all, results)]
        return "\n\n".join(filter(None, blocks))

    def _without_a_finding(self) -> Iterator[str]:
        """The key outcomes on which nothing is found, with their means, so that none is taken for a tie."""
        for outcome in self._key:
            if any(effect.outcome == outcome for effect in self._on_key):
                continue
            subject = f"the primary outcome, {named(outcome)}" if outcome == self._key[0] else named(outcome)
            values = self._values_of(outcome)
            if not values:
                yield f"No run has a value for {subject}."
            elif len(values) == 1:
                yield f"Every run has {readable(values.pop(), outcome)} for {subject}."
            else:
                yield f"No difference is established in {subject}."
                tested = (one for one in self._analysis.strongest if one.outcome == outcome and one.is_main_effect)
                asked = (one for one in tested if self._analysis.is_asked(one.hypothesis))
                widest = max(asked, key=lambda one: abs(one.contrast.difference), default=None)
                if widest and all(lead.effect is not widest for lead in self._open_leads()):
                    yield from filter(None, [range_of_means(widest)])

    def _values_of(self, outcome: Measure) -> set[float]:
        return {value for figure in self._results.figures(outcome).values() for value in figure.samples.values()}

    def _other_findings(self) -> str:
        items = []
        for name, finding in self._findings.items():
            if name not in self._in_full:
                flag = ", with caveats" if caveats(finding.all, self._compared) else ""
                sentences = [f"{finding_title(finding)} ({name}{flag}).", range_of_means(finding.effects[0])]
                items.append(" ".join(filter(None, ["-", *sentences, also_moved(finding, finding.effects)])))
        return "Also found:\n\n" + "\n".join(items) if items else ""

    def _other_outcomes(self) -> str:
        """Every outcome that has not been spoken of, so that silence is not left to mean no effect."""
        spoken_of = [*self._key, *(effect.outcome for one in self._findings.values() for effect in one.all)]
        likely = [lead.effect.outcome for lead in self._leads if lead.is_likely]
        glossary = self._results.source.glossary
        unsettled, unmoved, constant, unmeasured = [], [], [], []
        for name in self._results.study.outcomes:
            if (outcome := glossary.get(name)) in spoken_of:
                continue
            if outcome is None or not (values := self._values_of(outcome)):
                unmeasured.append(named(outcome or Measure(name)))
            elif len(values) == 1:
                constant.append(named(outcome))
            elif outcome in likely:
                unsettled.append(named(outcome))
            else:
                unmoved.append(named(outcome))
        sentences = (
            ("More runs might establish a difference in", unsettled, "and"),
            ("No difference is established in", unmoved, "or"),
            ("All runs are alike in", constant, "and"),
            ("No run has a value for", unmeasured, "or"),
        )
        return " ".join(f"{start} {joined(names, conjunction)}." for start, names, conjunction in sentences if names)

    def _still_open(self) -> Iterator[str]:
        for lead in self._open_leads():
            yield f"Still open: {lead_text(lead, self._compared)}"
            yield from (f"Caveat: {one}" for one in caveats([lead.effect], self._compared))

    def _open_leads(self) -> list[Lead]:
        """On each key outcome, the largest difference that is likely but not settled. Failing all, the nearest."""
        settled = {effect.hypothesis.key[:2] for effect in self._on_key}
        leads = [lead for lead in self._leads if lead.effect.hypothesis.key[:2] not in settled]
        leads.sort(key=lambda lead: (not lead.effect.is_main_effect, lead.replicates or math.inf))
        likely = [lead for lead in leads if lead.is_likely]
        likely.sort(key=lambda lead: (lead.effect.is_main_effect, abs(lead.effect.contrast.difference)))
        largest = {lead.effect.outcome.name: lead for lead in likely}
        on_key = [largest[outcome.name] for outcome in self._key if outcome.name in largest]
        return on_key or ([] if self._findings else leads[:1])

    def _missing_runs(self) -> Iterator[str]:
        results, study = self._results, self._results.study
        if missing := study.target - results.progress:
            full = set(results.full)
            short = [escaped(cell.short_label) for cell in study.cells if cell not in full]
            which = joined(short) if len(short) <= _MOST_CELLS_NAMED else counted(len(short), "cell")
            yield f"The study lacks {counted(missing, 'run')}, so this leaves out {which}."

    def _power(self) -> Iterator[str]:
        """What a complete study that found nothing on its key outcomes could have found."""
        is_complete = self._results.progress == self._results.study.target
        if is_complete and not self._on_key and (self._findings or not self._leads):
            yield from filter(None, [what_it_can_find(self._results)])


def short_answer(results: StudyResults, rule: Rule) -> str:
    analysis = EffectAnalysis(results, rule)
    return StudyAnswer(results, analysis, {finding_title(one): one for one in findings_of(analysis)}, []).in_short()


def _worth_telling(effects: Sequence[Effect]) -> list[Effect]:
    """An effect over all tasks stands for those on each, and those on each for how it varies between them."""
    first = effects[0]
    is_on_one_task = bool(first.hypothesis.group.size)
    return [one for one in effects if one.outcome != first.outcome or bool(one.hypothesis.group.size) == is_on_one_task]
