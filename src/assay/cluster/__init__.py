"""Runs on many machines. See docs/clusters.md.

The command keeps the plan, the budget and the throttles, and sends runs to workers (`session`, `pool`). A worker
(`worker`) is an ordinary session in a copy of the project (`files`), whose budget and throttles ask the command's
(`services`). All write to one PostgreSQL journal, so a run whose worker is lost is simply run again on another.
"""

from dataclasses import dataclass
from importlib.util import find_spec

from assay.engine.dispatch.throttle import Throttles
from assay.engine.lab import Lab, Observer, Session
from assay.engine.spending.budget import Budget
from assay.errors import UsageError

__all__ = ["Ray"]


@dataclass(frozen=True)
class Ray:
    """Does runs on a Ray cluster. Give it as `executor` to `Lab.run`, `Lab.execute` or `Lab.session`."""

    address: str | None = None
    """The head node's HOST:PORT. By default `RAY_ADDRESS`, or else the cluster that this machine has joined."""

    def check(self, lab: Lab, *, batch: bool = False) -> None:
        if batch:
            raise UsageError(
                "--batch does not apply with --executor ray: the provider does that work, and one machine can wait."
            )
        if lab.database.is_sqlite:
            raise UsageError(
                f"Workers cannot share the SQLite file {lab.database.name}. "
                "Move the project to PostgreSQL first: assay db move postgresql://USER@HOST/NAME"
            )
        if find_spec("ray") is None:
            raise UsageError("--executor ray needs the `ray` extra. In assay's folder: pip install '.[ray]'")

    def session(self, lab: Lab, owner_id: str, wallet: Budget, throttles: Throttles, observer: Observer) -> Session:
        from assay.cluster.ray_cluster import RayCluster
        from assay.cluster.session import ClusterSession

        cluster = RayCluster(self.address or lab.project.variable("RAY_ADDRESS"))
        return ClusterSession(lab, owner_id, wallet, throttles, observer, cluster)
