"""Which results refer to old essay text or an old rubric, and what to run to replace them.

Old rows are never deleted. They stop being stale once the command that made them has been run on
the current text. A branch cannot be made again, so it just stops counting.
"""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from assay.engine.lab import Lab
from assay.versus.current import CurrentResults
from assay.versus.essays import DEFAULT_LABEL, all_essays
from assay.versus.records import Completion, Judgment, StoredResult
from assay.versus.workflows import Arguments, command_for, repeated

R = TypeVar("R", bound=StoredResult)


@dataclass(frozen=True)
class Staleness:
    stale: bool
    essays: dict[str, int]
    """How many are active, excluded and dropped."""
    texts: dict[str, int]
    """How many stand, by outcome."""
    judgments: int
    """Each order of a pair counts as one, here and in `stale_judgments`."""
    stale_essays: list[str]
    stale_texts: int
    stale_judgments: int
    commands: list[str]
    """Run these in order, in the project's folder, and nothing is stale."""


def status(lab: Lab) -> Staleness:
    """What is stale, and the commands that replace it."""
    current = CurrentResults(lab)
    live = {(essay.essay_id, essay.label) for essay in current.cuts.values()}
    texts = _unreplaced(
        (text, (text.essay_id, text.replicate, _complete_command(text)), text.cut_key in current.cuts)
        for text in current.all_completions
        if (text.essay_id, text.prefix_label) in live and not text.branch_exchange_id
    )
    # With nothing to pair, and nothing on its way, there is nothing that a judge could do again.
    pairable = {(pair.cut.essay_id, pair.cut.label) for pair in current.pairs()}
    pairable |= {(text.essay_id, text.prefix_label) for text in texts}

    def is_current(judgment: Judgment) -> bool:
        same_rubric = judgment.rubric_hash == current.rubric_hashes[judgment.dimension]
        return same_rubric and judgment.cut_key in current.cuts

    judgments = _unreplaced(
        (judgment, (judgment.essay_id, _judge_command(judgment)), is_current(judgment))
        for judgment in current.all_judgments
        if (judgment.essay_id, judgment.prefix_label) in pairable and not judgment.branch_exchange_id
    )
    return Staleness(
        stale=bool(texts or judgments),
        essays=dict(Counter(essay.state for essay in all_essays(lab))),
        texts=dict(Counter(str(text.outcome) for text in current.completions)),
        judgments=2 * sum(map(len, current.judgments.values())),
        stale_essays=sorted({record.essay_id for record in [*texts, *judgments]}),
        stale_texts=len(texts),
        stale_judgments=2 * len(judgments),
        commands=_completion_commands(texts) + _judging_commands(judgments),
    )


def _unreplaced(records: Iterable[tuple[R, object, bool]]) -> list[R]:
    """Each record comes with the work that made it, and whether it is current. Returns those not yet made again."""
    listed = list(records)
    redone = {work for _, work, current in listed if current}
    return [record for record, work, _ in listed if work not in redone]


def _complete_command(text: Completion) -> Arguments:
    return (*command_for(text.config, judging=False), *_label_flag(text))


def _judge_command(judgment: Judgment) -> Arguments:
    return (*command_for(judgment.config, judging=True), *_label_flag(judgment), "--dimension", judgment.dimension)


def _label_flag(record: StoredResult) -> Arguments:
    return () if record.prefix_label == DEFAULT_LABEL else ("--prefix-label", record.prefix_label)


def _completion_commands(texts: Sequence[Completion]) -> list[str]:
    replicates: dict[tuple[Arguments, str], int] = defaultdict(int)
    for text in texts:
        work = _complete_command(text), text.essay_id
        replicates[work] = max(replicates[work], text.replicate)
    return _commands(
        ((*command, "--replicates", str(n)) if n > 1 else command, essay) for (command, essay), n in replicates.items()
    )


def _judging_commands(judgments: Sequence[Judgment]) -> list[str]:
    """A judge that saw only pairs with the original gets --vs-human."""
    work = [(_judge_command(judgment), judgment) for judgment in judgments]
    head_to_head = {command for command, one in work if one.first.replicate and one.second.replicate}
    return _commands(
        (command if command in head_to_head else (*command, "--vs-human"), one.essay_id) for command, one in work
    )


def _commands(work: Iterable[tuple[Arguments, str]]) -> list[str]:
    essays = defaultdict(set)
    for command, essay_id in work:
        essays[command].add(essay_id)
    return [
        shlex.join(["assay", "versus", *command, *repeated("--essay", sorted(ids))]) for command, ids in essays.items()
    ]
