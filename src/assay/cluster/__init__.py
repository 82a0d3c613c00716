"""The same batches on many machines.

The command keeps the plan, the budget and the throttles, and hands runs to workers. A worker is an
ordinary session in a copy of the project, whose budget and throttles ask the command's. All write to
one PostgreSQL journal, so a run whose worker is lost is simply run again on another.
"""

from assay.cluster.executor import Ray

__all__ = ["Ray"]
