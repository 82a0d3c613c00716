"""Studies of writers and of judges. Both are evals, whose samples are grouped by essay."""

from functools import cache, cached_property
from statistics import fmean

from assay.errors import UsageError
from assay.evals.candidates import Candidate
from assay.evals.evaluation import Eval
from assay.evals.samples import Sample
from assay.evals.scoring.scores import Result, Scorer
from assay.study.design import Cell, Measure, Study
from assay.study.eval_runs import EvalRuns
from assay.study.source import StudyContext
from assay.study.usage import USAGE
from assay.text import count_words
from assay.versus import workflows
from assay.versus.current import CurrentResults
from assay.versus.essays import Cut, chosen_cuts
from assay.versus.evals import judge_eval, pair_samples, writer_eval
from assay.versus.judges.judge import both_orders, is_consistent
from assay.versus.scorers import WORDS, AgainstOriginal, Computed, share_of
from assay.versus.workflows import rubrics_for


class _EssayRuns(EvalRuns):
    """Its jobs have no workspace, so a workflow that researches starts from an empty one."""

    size = "essay"
    tasks = paired_by = "essays"

    def __init__(self, study: Study, context: StudyContext) -> None:
        super().__init__(study, context)
        self._cuts = cache(lambda *names: chosen_cuts(self.lab, *names, include_stale=False))

    def cuts_of(self, cell: Cell) -> list[Cut]:
        """An essay that was added under two ids counts once."""
        cuts = self._cuts(cell.names("essay"), cell.names("prefix_label"))
        return sorted({cut.text_hash: cut for cut in reversed(cuts)}.values(), key=lambda cut: cut.essay_id)

    def value_of(self, result: Result, scorer: Scorer) -> float | None:
        """A bad reply counts against `completed`, and has no other value."""
        return None if result.failure else super().value_of(result, scorer)

    def sample_columns(self, sample: Sample) -> dict[str, str]:
        return {"essay": sample.group}


class WriterRuns(_EssayRuns):
    """With a judge, each text is also judged against the original."""

    built_in = (
        Measure("win_rate", "higher", "fraction", across_tasks=True),
        Measure("words"),
        Measure("length_ratio", across_tasks=True),
        *USAGE,
    )
    dimensions = ("model", "workflow", "essay", "prefix_label", "judge", "dimension")
    nouns = ("completion", "pair")

    def eval_of(self, cell: Cell) -> Eval:
        scorers: list[Scorer] = [
            WORDS,
            Computed("length_ratio", lambda result: count_words(result.output) / result.sample.input.target_words),
        ]
        if "judge" in cell.settings:
            [judge] = workflows.judges(self.lab, [self.model_of(cell, "judge")])
            [rubric] = rubrics_for(self.lab, [judge], cell.names("dimension"))
            scorers.append(AgainstOriginal(self.lab, judge, rubric))
        elif "win_rate" in self.study.outcomes or "dimension" in cell.settings:
            raise UsageError("Texts are only judged if a factor or control names a judge, as in `judge: opus`.")
        workflow = cell.name("workflow", "single_shot")
        [writer] = workflows.writers(self.lab, [self.model_of(cell, "model")], workflow, self.knobs_of(cell))
        return writer_eval(self.lab, self.cuts_of(cell), [Candidate(cell.label, writer)], scorers)


class JudgeRuns(_EssayRuns):
    """Each run sets a continuation that the project already has against its original."""

    built_in = (
        Measure("order_consistency", "higher", "share", across_tasks=True),
        Measure("first_shown_rate", kind="fraction", across_tasks=True),
        Measure("win_rate", kind="fraction", across_tasks=True),
        *USAGE,
    )
    dimensions = ("model", "workflow", "essay", "prefix_label", "contestant", "dimension")
    nouns = ("pair", "pair")
    most_replicates = 1

    def eval_of(self, cell: Cell) -> Eval:
        lab, current, variant = self.lab, self._current, cell.name("workflow", "blind")
        [judge] = workflows.judges(lab, [self.model_of(cell, "model")], variant, self.knobs_of(cell))
        pairs = current.chosen_pairs(self.cuts_of(cell), cell.names("contestant"), vs_human=True)
        if len(pairs) < self.study.min_replicates:
            raise UsageError(f"A cell has only {len(pairs)} of the texts that min_replicates needs.")
        ages = {text: age for age, text in enumerate(dict.fromkeys(one.text_hash for one in current.all_completions))}
        # Within an essay the oldest come first, so that a new contestant does not displace those that are judged.
        pairs.sort(key=lambda pair: (pair.cut.essay_id, ages[pair.a.side.text_hash]))
        samples = pair_samples(pairs, *rubrics_for(lab, [judge], cell.names("dimension")))
        scorers = [
            Computed("order_consistency", lambda result: is_consistent(result.output)),
            Computed("first_shown_rate", _first_shown_rate),
            Computed("win_rate", lambda result: share_of(result.output, is_a=result.sample.target == "2")),
        ]
        return judge_eval(lab, samples, [Candidate(cell.label, judge)], scorers)

    @cached_property
    def _current(self) -> CurrentResults:
        return CurrentResults(self.lab)

    def text_of(self, result: Result) -> str:
        return "\n".join(verdict.reasoning for verdict in both_orders(result.output))


def _first_shown_rate(result: Result) -> float:
    """Over both orders: 1 for choosing the text shown first, 0 for the second, and a half for neither."""
    return (fmean(verdict.own_choice for verdict in both_orders(result.output)) + 1) / 2
