"""Katas as an eval make the very jobs that a study makes."""

from functools import partial

from assay.evals.evaluation import Eval, Wave
from assay.evals.scoring.scores import Score, State
from assay.katas.evals import AgentCandidate, Metric, kata_job, kata_sample

from support.katas import HIDDEN


def test_an_eval_scores_the_runs_of_a_study(kata_lab, lab, monkeypatch):
    kata_lab.skip_analysis(monkeypatch, final_metrics={"verification_pct": 0.75})
    kata_lab.run()

    project = lab.project
    samples = [kata_sample(project, project.root / "experiments", "double", "prose")]
    agents = [AgentCandidate.named(project, "flow", model) for model in ("lab/small", "sonnet")]
    scorers = [Metric("final_metrics.verification_pct"), Metric("final_metrics.mutation_score")]
    evaluation = Eval(lab, "katas", samples, agents, scorers, prepare=partial(kata_job, project))
    done, new = evaluation.score(Wave(samples, agents))
    assert done.scores["verification_pct"] == Score(0.75)
    assert (done.scores["mutation_score"].state, new.failure.state) == (State.UNMEASURED, State.NOT_RUN)

    job, _ = evaluation.jobs(Wave(samples, agents))
    assert HIDDEN not in repr(job) and job.folders[-1] == "experiments/workflows/flow"
