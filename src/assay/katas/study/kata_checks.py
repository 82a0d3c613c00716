"""What `study validate` asks of a kata: that it can be read, and that its suite tells a solution from no work."""

from collections.abc import Callable, Iterator
from difflib import get_close_matches
from pathlib import Path

from assay.engine.lab import Lab
from assay.errors import AssayError, UsageError
from assay.katas.evals.agents import AgentEvals
from assay.katas.kata import Kata, read_kata, suite_names
from assay.katas.tasks.kata_tasks import KataTask
from assay.study.design import Problem, Study


class KataChecks:
    def __init__(self, katas: Path, study: Study, open_lab: Callable[[], Lab]) -> None:
        self._katas, self._open_lab = katas, open_lab
        self._needs_suite = any(name.startswith("verification_") for name in study.outcomes)

    def problems(self, base: str, prompt: str, *, to_run: bool) -> Iterator[Problem]:
        """For a kata that is still to be run, this tries its suite. It calls no model."""
        try:
            kata = self.read(base, prompt)
        except UsageError as error:
            yield Problem(str(error), fatal=to_run)
            return
        if not to_run:
            return
        if kata.unused:
            yield Problem(kata.unused, fatal=False)
        if self._needs_suite and not kata.suite:
            yield Problem(f"{kata.name} has no hidden suite, so no run of it will be verified.", fatal=False)
        # With neither a solution nor code to start from, there is nothing to try the suite on.
        if kata.suite and (kata.starter or KataTask.of(kata).solution):
            yield from self._faults_in_suite(kata)

    def read(self, base: str, prompt: str) -> Kata:
        """Raises if it has no suite, while a suite that belongs to no kata is likely to be its own."""
        kata, expected = read_kata(self._katas, base, prompt), f"{base}-verification"
        if kata.suite:
            return kata
        suites = {path.parent.name for path in self._katas.glob("*/runner.json")}
        others = {path.name for path in self._katas.iterdir()} - suites
        owned = {suite for name in others for suite in suite_names(name).values()}
        if meant := get_close_matches(expected, suites - owned, cutoff=0 if self._needs_suite else 0.6):
            raise UsageError(f"{kata.name} has no hidden suite. If {meant[0]} is meant, name it {expected}.")
        return kata

    def _faults_in_suite(self, kata: Kata) -> Iterator[Problem]:
        """Runs `reference` and `nothing`, as for any task. Their runs are stored, so each is made once."""
        lab = self._open_lab()
        agents = AgentEvals(lab.project)
        try:
            for fault in agents.faults(lab, agents.samples(kata.folders[0])):
                yield Problem(fault.message, fatal=fault.was_tested)
        except AssayError as error:
            yield Problem(f"The hidden suite of {kata.name} could not be tried: {error}", fatal=False)
