"""The types that tools' arguments share."""

from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field

from assay.research.citations import CITATION
from assay.text import one_line, storable
from assay.validation import Strict


class Arguments(Strict):
    model_config = ConfigDict(str_strip_whitespace=True)


def _headline(text: str) -> str:
    if not any(map(str.isalpha, CITATION.sub("", text))):
        raise ValueError("a headline needs words")
    return one_line(text, 400)


Text = Annotated[str, AfterValidator(storable)]
Words = Annotated[str, Field(min_length=1), AfterValidator(storable)]
Headline = Annotated[
    Words,
    Field(description="One sentence that can be understood with no other page at hand."),
    AfterValidator(_headline),
]
Credence = Annotated[int, Field(ge=1, le=9)]
Robustness = Annotated[int, Field(ge=1, le=5)]
Strength = Annotated[int, Field(ge=0, le=5, description="How much it should weigh, if true.")]
Impact = Annotated[int, Field(ge=0, le=10, description="How far its answer could move its parent's.")]
OutOfTen = Annotated[int, Field(ge=0, le=10)]
PageId = Annotated[Words, Field(description="A page's id.")]
ScopeOrId = Annotated[Text, Field(description="A page's id. Leave it out to mean your scope.")]
