"""findings.md as the data now have it, and the leads for the to-do file."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

from assay.errors import UsageError, unknown_name
from assay.files import read_text, write_text
from assay.files.markdown import escaped
from assay.study.batch import stamp, state_folder
from assay.study.findings import review
from assay.study.findings.answer import StudyAnswer
from assay.study.findings.document import FindingsFile, HeadedPart, fenced, regions_in, rewritten
from assay.study.findings.effects import EffectAnalysis, Rule
from assay.study.findings.grouping import Finding, findings_of
from assay.study.findings.overview import overview_of
from assay.study.findings.wording import finding_body, finding_title, lead_text
from assay.study.results import StudyResults
from assay.study.source import RunSource
from assay.text import counted

TODO_FILE = "todos_and_ideas/1-IN/index.md"

_OVERVIEW = "The Overview"


class FindingsUpdate:
    """Nothing is written until `save`."""

    def __init__(self, source: RunSource, *, rule: Rule | None = None, count_all: bool | None = None) -> None:
        """The rule and the counting are by default those that the file was last written with."""
        self.path = source.study.findings_file
        self.file = FindingsFile.read(self.path)
        """As it will be saved."""
        self._before = self.file.text
        ids = Counter(found[1] for part in self.file.parts if (found := part.finding))
        if twice := [name for name, times in ids.items() if times > 1]:
            raise UsageError(f"{self.path} has more than one {twice[0]}. Renumber or delete one.")
        self.rule: Rule = rule or self.file.rule
        self.results = StudyResults(source, count_all=self.file.counts_all if count_all is None else count_all)
        self.analysis = EffectAnalysis(self.results, self.rule)
        self.leads = list(self.analysis.leads())
        self.shifts = review.shifts(self.file, self.results)
        self.own_tables = review.own_tables(self.file, self.results)
        self.style_notes = list(review.style_notes(self.file))
        self.had_overview = bool(self.file.facts)
        self.updated: list[str] = []
        self._with_old_figures: list[str] = []
        self.contradicted: list[str] = []
        self.added: list[str] = []
        self.removed: list[str] = []
        self.overwritten: list[str] = []
        """The parts in whose tables someone had typed."""
        self._found = findings_of(self.analysis)
        by_id = self._add_findings(self._update_findings())
        self.answer = StudyAnswer(self.results, self.analysis, by_id, self.leads).markdown()
        self._update_overview()

    @property
    def findings(self) -> dict[str, str]:
        """The title of each, by its id."""
        return {name: part.heading.split(name, 1)[1].lstrip(" —–-") for name, part in self.file.findings.items()}

    @property
    def stale(self) -> list[str]:
        """Where the file as it stands differs from the data."""
        return [
            *(f"{name} is out of date." for name in self._with_old_figures),
            *(f"{name} is no longer supported." for name in self.contradicted),
            *(f"A finding is missing: {self.findings[name]}." for name in self.added if self.had_overview),
            *self.own_tables.stale,
        ]

    def shift_warnings(self) -> Iterator[str]:
        for shift in self.shifts:
            runs = counted(len(self.results.counted[shift.cell]), "run")
            places = ", ".join(dict.fromkeys(fault.place for fault in shift.faults))
            yield f"{shift.message} A spot-check of its {runs} {f'suspects {places}' if places else 'found no fault'}."

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.file.findings:
                raise unknown_name("finding", name, self.file.findings)
            if not self.file.findings[name].region("finding"):
                raise UsageError(f"{name} is in your own words, so assay cannot judge it. Delete it by hand.")
            if name not in self.contradicted:
                raise UsageError(f"The data do not contradict {name}, so assay will not remove it.")
            self.file.remove(self.file.findings[name])
            self.contradicted.remove(name)
            self.removed.append(name)

    def save(self) -> Path | None:
        """Returns the copy that it kept of the old file, if any of the user's words may be gone from it."""
        folder = state_folder(self.results.source.project, self.results.study.id)
        copy = folder / f"findings-{stamp()}.md" if self.removed or self.overwritten else None
        todo = self._updated_todo()
        if copy:
            write_text(copy, self._before)
        if self.file.text != self._before:
            write_text(self.path, self.file.text)
        if todo is not None:
            write_text(self.todo_path, todo)
        self.own_tables = review.own_tables(self.file, self.results)  # Their lines have moved.
        return copy

    @property
    def todo_path(self) -> Path:
        return self.results.source.context.root / TODO_FILE

    def _update_overview(self) -> None:
        file = self.file
        question = escaped(self.results.study.question)
        text = f"**Question.** {question}\n\n**Answer.** {self.answer}\n\n{overview_of(self.results)}"
        newest = max(filter(None, (row.ended for row in self.results.rows)), default=None)
        facts = {
            "rule": self.rule,
            "count_all": self.results.count_all,
            "runs": len(self.results.rows),
            "until": newest and newest.isoformat(),
        }
        if any(self._rewrite(part, "overview", _OVERVIEW, facts, text) for part in file.parts):
            return
        if own := next((one for one in file.parts if re.match(r"## (Overview|Übersicht)", one.heading)), None):
            heading, _, rest = own.text.partition("\n")
            own.text = f"{heading}\n\n{fenced('overview', facts, text)}\n\n" + rest.lstrip("\n")
            return
        place = next((at for at, one in enumerate(file.parts) if one.text.startswith("##")), None)
        file.insert(len(file.parts) if place is None else place, f"## Overview\n\n{fenced('overview', facts, text)}")
        if not self._before:
            file.insert(0, f"# {escaped(self.results.study.id)} — Findings")

    def _update_findings(self) -> dict[object, str]:
        """Rewrite the findings in the file. Returns the key of each hypothesis that one covers, with that one's id."""
        holding = [effect for effects in self.analysis.effects for effect in effects if effect.holds]
        answered: dict[object, str] = {}
        for name, part in self.file.findings.items():
            if not (region := part.region("finding")):
                answered = dict.fromkeys(review.hypotheses_tabled(part.text, self.results, holding), name) | answered
            elif effect := next((one for one in holding if one.claim.items() <= region.facts.items()), None):
                key = effect.hypothesis.key
                finding = next((one for one in self._found if key in one.keys and not one.keys & answered.keys()), None)
                same = [one for one in finding.all if one.hypothesis.key != key] if finding else []
                answered.setdefault(key, name)
                self._rewrite(part, "finding", name, effect.claim, finding_body(effect, same, self.analysis))
            else:
                self.contradicted.append(name)
        return answered

    def _add_findings(self, answered: dict[object, str]) -> dict[str, Finding]:
        """Add the findings that the file lacks. Returns all that the data support, by their ids."""
        file = self.file
        by_id: dict[str, Finding] = {}
        ids = [found for part in file.parts if (found := part.finding)]
        namespace = ids[-1][2] if ids else self._unused_namespace()
        number = max((int(found[3]) for found in ids), default=0)
        for finding in self._found:
            # A finding on another outcome never stands in for one on correctness.
            stand_ins = finding.effects if finding.outcome == self.results.source.correctness else finding.all
            name = next(filter(None, (answered.get(one.hypothesis.key) for one in stand_ins)), None)
            if name is None:
                number += 1
                self.added.append(name := f"F-{namespace}.{number}")
                effect, *same = finding.all
                after = [at for at, part in enumerate(file.parts, 1) if part.finding]
                block = fenced("finding", effect.claim, finding_body(effect, same, self.analysis))
                file.insert(max(after, default=len(file.parts)), f"## {name} — {finding_title(finding)}\n\n{block}")
            by_id.setdefault(name, finding)
        return by_id

    def _unused_namespace(self) -> str:
        """The chapter in the folder's name. Subtrees number their chapters alike, so it may need a further number."""
        found = re.match(r"\d+(\.\d+)*(?=-)", self.results.study.folder.name)
        chapter, taken = found[0] if found else "1", set()
        for path in self.results.source.context.root.glob("research/**/findings.md"):
            with suppress(UsageError):  # Another study's damaged file must not stop this one.
                taken |= {found[2] for part in FindingsFile.read(path).parts if (found := part.finding)}
        return next(name for name in chain([chapter], (f"{chapter}.{n}" for n in count(2))) if name not in taken)

    def _rewrite(self, part: HeadedPart, kind: str, name: str, facts: dict[str, Any], text: str) -> bool:
        """Replace assay's region of this kind, and note what changed. False if the part has none."""
        if region := part.region(kind):
            place = 0 if name == _OVERVIEW else len(self.file.parts)
            if not region.says(text):
                self.updated.insert(place, name)
            if not region.says(text, tables_only=True):  # New wording, as after an upgrade, is nothing stale.
                self._with_old_figures.insert(place, name)
            if region.has_edited_tables:
                self.overwritten.insert(place, name)
            part.text = rewritten(part.text, region, facts, text)
        return region is not None

    def _updated_todo(self) -> str | None:
        """None if it needs no change."""
        study = self.results.study
        before = read_text(self.todo_path) if self.todo_path.exists() else ""
        bullets = "\n".join(f"- {lead_text(lead, self.analysis.results)}" for lead in self.leads)
        text = f"## Leads from {escaped(study.id)}\n\n{bullets or 'None is open.'}"
        facts = {"study": study.id}
        if region := next((r for r in regions_in(before, self.todo_path) if r.facts.get("study") == study.id), None):
            return None if region.says(text) else rewritten(before, region, facts, text)
        return f"{before.rstrip()}\n\n{fenced('leads', facts, text)}\n".lstrip("\n") if bullets else None
