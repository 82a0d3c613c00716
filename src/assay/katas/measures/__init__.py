"""Size, complexity and smells of an agent's code, from syntax trees."""

from assay.katas.measures.summary import measure_code

__all__ = ["measure_code"]
