"""The scorer of whether an answer's quotations are really in the sources that its candidate was given."""

from collections.abc import Iterator

from assay.evals.data.fields import as_text
from assay.evals.scoring.scores import Result, Score, Scorer
from assay.text import one_line


class Quotations(Scorer):
    """The share that are found. The sources are the `sources` of the run's input, or else all of that input."""

    name, is_fraction = "quotations", True

    def score(self, result: Result) -> Score:
        from assay.research.citations import quotations_in  # Loading research would slow the start of every eval.
        from assay.research.matching import quotes

        if not (quoted := quotations_in(as_text(result.output))):
            return Score.unmeasured("it quotes nothing")
        given = trace.input if (trace := result.trace) else result.sample.input
        sources = given.get("sources", [given]) if isinstance(given, dict) else [given]
        texts = list(_texts_in(sources))
        missing = [one for one in quoted if not any(quotes(one, text) for text in texts)]
        reason = "; ".join(
            [f"{len(quoted) - len(missing)} of {len(quoted)} found", *(f"not “{one_line(one, 80)}”" for one in missing)]
        )
        return Score(1 - len(missing) / len(quoted), reason)


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)
