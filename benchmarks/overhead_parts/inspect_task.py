"""The same eval as a task of Inspect AI. Run as a program, it prints the accuracy in the newest log."""

from inspect_ai import Task, task
from inspect_ai.dataset import json_dataset
from inspect_ai.log import list_eval_logs, read_eval_log
from inspect_ai.scorer import includes
from inspect_ai.solver import generate


@task
def rows() -> Task:
    return Task(dataset=json_dataset("rows.jsonl"), solver=generate(), scorer=includes())


if __name__ == "__main__":
    [score] = read_eval_log(list_eval_logs()[0], header_only=True).results.scores
    print(f"{score.metrics['accuracy'].value:.1%}")
