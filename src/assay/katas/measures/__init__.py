"""Size, complexity and smells of an agent's code, from syntax trees."""

from assay.katas.measures.sources import Language
from assay.katas.measures.summary import measure_code

__all__ = ["Language", "measure_code"]
