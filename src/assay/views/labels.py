"""The page on which the user labels blind, one item at a time. An eval's outputs and versus's pairs both use it."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from assay.evals.data.fields import as_text
from assay.evals.reporting.labels import EvalLabels
from assay.evals.reporting.report import Report
from assay.evals.reporting.wording import label_caveats
from assay.evals.scoring.judges import task_of
from assay.hashing import digest
from assay.llm.messages import Image
from assay.text import counted
from assay.versus.reporting.user_labels import UserLabels
from assay.views.evals import corrected_sections, eval_path
from assay.views.page import PageSection
from assay.views.versus import calibration_page

_OF_ONE = (("1", "Right", "y"), ("0.5", "Partly", "t"), ("0", "Wrong", "x"))


@dataclass(frozen=True)
class LabelPage:
    """Nothing in it tells who wrote a text, or what any judge made of it."""

    ids: Sequence[str]
    """Every item, in the order to label them."""
    labels: Mapping[str, str]
    """The value that each labelled item was given, oldest first."""
    noun: str
    path: str
    """Where a label is sent, before the item's id."""
    figures: Sequence[PageSection]
    """What the labels show so far."""
    warnings: Sequence[str] = ()
    item: str | None = None
    """None when all are labelled."""
    context: Sequence[tuple[str, str]] = ()
    images: Sequence[Image] = ()
    texts: Sequence[tuple[str, str]] = ()
    choices: Sequence[tuple[str, str, str]] = ()
    """Each has a value, the words on its button, and its key."""

    @property
    def next_item(self) -> str | None:
        """The next without a label, going round to the start."""
        at = self.ids.index(self.item) if self.item else -1
        return next((one for one in (*self.ids[at + 1 :], *self.ids[: max(0, at)]) if one not in self.labels), None)


def eval_label_page(report: Report, user_labels: EvalLabels, item: str | None) -> LabelPage:
    labels, name = {key: f"{label:g}" for key, label in user_labels.labels().items()}, report.eval.name
    figures, warnings = [], []
    if labels:
        corrected = report.with_labels(user_labels.file)
        file = report.eval.lab.project.shorten(user_labels.file)
        command = shlex.join(["assay", "eval", "report", name, "--labels", file])
        verdict = PageSection("", notes=[corrected.verdict], warnings=report.caveats)
        figures = [verdict, *corrected_sections(corrected), _in_the_terminal(command)]
        warnings = list(label_caveats(corrected.correction))
    page = LabelPage(list(user_labels.results), labels, "output", eval_path(name, "/labels"), figures, warnings)
    if not (item := item or page.next_item):
        return page
    result = user_labels.result(item)
    task, images = task_of(result.sample)
    context = [("Input", task)]
    if result.sample.target is not None:
        context.append(("Target", as_text(result.sample.target)))
    page = replace(page, item=item, context=context, images=images)
    if not (report.table.scorers[0].pairwise and result.baseline):
        return replace(page, texts=[("Output", as_text(result.output))], choices=_OF_ONE)
    sides = sorted(
        [("1", as_text(result.output)), ("0", as_text(result.baseline.output))], key=lambda s: digest(item, s[1])
    )
    (a_wins, a), (b_wins, b) = sides
    return replace(page, texts=[("Output A", a), ("Output B", b)], choices=_of_two(a_wins, "0.5", b_wins))


def pair_label_page(user_labels: UserLabels, item: str | None, file: str) -> LabelPage:
    labels, dimension = user_labels.as_shown(), user_labels.rubric.dimension
    figures = []
    if labels:
        calibration = user_labels.calibration()
        figures = [PageSection("", notes=["No judge has seen these pairs."])]
        if calibration.overall:
            models = [word for model in user_labels.judge_models() for word in ("--model", model)]
            command = ["assay", "versus", "calibrate", "--pairs", file, "--dimension", dimension, *models]
            figures = [*calibration_page(calibration).sections, _in_the_terminal(shlex.join(command))]
    warnings = [
        f"Left out: {counted(count, 'label')} given under an earlier text of the rubric. Judge those pairs again."
        for count in filter(None, [user_labels.outdated()])
    ]
    page = LabelPage(list(user_labels.pairs), labels, "pair", "/versus/labels", figures, warnings)
    if not (item := item or page.next_item):
        return page
    pair = user_labels.blind(item)
    context = [("The rubric", pair.rubric), (pair.title, pair.opening)]
    texts = [("Continuation A", pair.a), ("Continuation B", pair.b)]
    return replace(page, item=item, context=context, texts=texts, choices=_of_two("1", "tie", "2"))


def _of_two(a: str, tie: str, b: str) -> list[tuple[str, str, str]]:
    return [(a, "A is better", "a"), (tie, "Neither", "t"), (b, "B is better", "b")]


def _in_the_terminal(command: str) -> PageSection:
    return PageSection("", texts=[("The same in the terminal", command)])
