"""The choice of Ray as the place where runs are done."""

from dataclasses import dataclass
from importlib.util import find_spec

from assay.engine.dispatch.throttle import Throttles
from assay.engine.lab import Lab, Session
from assay.engine.planning.plans import Observer
from assay.engine.spending.budget import Budget
from assay.errors import UsageError


@dataclass(frozen=True)
class Ray:
    """Give this as `executor` to `Lab.run`, `Lab.execute` or `Lab.session`."""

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
        from assay.cluster.ray_machines import RayMachines
        from assay.cluster.session import ClusterSession

        machines = RayMachines(self.address or lab.project.variable("RAY_ADDRESS"))
        return ClusterSession(lab, owner_id, wallet, throttles, observer, machines)
