"""The tables that record every run and request, and the queries on them."""
