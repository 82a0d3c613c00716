"""A Ray cluster. Ray places and kills the workers and carries their messages; it retries nothing."""

import asyncio
import logging
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar
from urllib.parse import urlsplit

from assay.cluster.messages import ClusterNode, Envelope, WorkerLost
from assay.errors import AssayError, UsageError
from assay.processes import in_daemon_thread

# Ray reads these as it is imported. Under `uv run` it would upload the whole folder, .env and all.
os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
os.environ.setdefault("RAY_DISABLE_FAILURE_SIGNAL_HANDLER", "1")  # It would answer SIGTERM with a native stack dump.

import ray
from ray.exceptions import AuthenticationError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

T = TypeVar("T")

_DIAL_SECONDS = 5
_JOIN_SECONDS = 45
_LIST_SECONDS = 20  # Ray ends this process a minute after its head is lost. The rest is for paid requests to land.
_HOW_TO_JOIN = "Start one with `ray start --head`, or join one with `ray start --address=HOST:PORT --num-cpus=0`."


class RayCluster:
    def __init__(self, address: str | None) -> None:
        self._address = address or "auto"
        self._connected_here = False

    async def connect(self) -> None:
        if ray.is_initialized():
            return
        try:
            await _within(_JOIN_SECONDS, self._join)
        except AuthenticationError as error:
            raise UsageError(
                "Ray's token here is missing, or is not the cluster's. Copy ~/.ray/auth_token from the head node."
            ) from error
        except (OSError, RuntimeError, ValueError, RayError) as error:
            where = "on this machine" if self._address == "auto" else f"at {self._address}"
            reason = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
            raise UsageError(f"No Ray cluster can be used {where} ({reason}). {_HOW_TO_JOIN}") from error
        self._connected_here = True

    async def nodes(self) -> list[ClusterNode]:
        try:
            listed: list[dict[str, Any]] = await _within(_LIST_SECONDS, ray.nodes)
        except (OSError, RayError) as error:
            raise AssayError(
                "Ray's head node is not answering. Once it is back, run the same command again."
            ) from error
        return [
            ClusterNode(node["NodeID"], node["NodeManagerAddress"], node["Resources"].get("CPU", 0))
            for node in listed
            if node["Alive"]
        ]

    def start(self, node: ClusterNode | None, cpus: float) -> "_Actor":
        place = NodeAffinitySchedulingStrategy(node.id, soft=False) if node else "SPREAD"
        # One thread waits for messages to take, so another is needed to put them.
        return _Actor(_actor_class().options(num_cpus=cpus, scheduling_strategy=place, max_concurrency=2).remote())

    def disconnect(self) -> None:
        if self._connected_here:
            ray.shutdown()
            _actor_class.cache_clear()

    def _join(self) -> None:
        if self._address != "auto":
            head = urlsplit(f"//{self._address}")
            if "/" in self._address or not (head.hostname and head.port):
                raise ValueError("the address must be the head node's HOST:PORT")
            socket.create_connection((head.hostname, head.port), _DIAL_SECONDS).close()  # Ray would try for minutes.
        ray.init(self._address, log_to_driver=False, logging_level=logging.CRITICAL)


class _Actor:
    def __init__(self, handle: Any) -> None:
        self._handle = handle

    async def started(self) -> tuple[str, str | None]:
        host, version = await _result(self._handle.start.remote())
        return host, version

    async def put(self, messages: list[Envelope]) -> None:
        await _result(self._handle.put.remote(messages))

    async def take(self) -> list[Envelope]:
        messages: list[Envelope] = await _result(self._handle.take.remote())
        return messages

    def kill(self) -> None:
        with suppress(RayError, ValueError):
            ray.kill(self._handle)


@cache
def _actor_class() -> Any:
    """Defined in a function, it is sent whole, and so can answer from a node that has another assay or none."""

    class AssayWorker:
        def start(self) -> tuple[str, str | None]:
            try:
                from assay.cluster.messages import source_version
                from assay.cluster.worker import MessageQueue
            except ImportError:
                return socket.gethostname(), None
            self._queue = MessageQueue()
            return socket.gethostname(), source_version()

        def put(self, messages: list[Envelope]) -> None:
            self._queue.put(messages)

        def take(self) -> list[Envelope]:
            return self._queue.take()

    return ray.remote(AssayWorker)


async def _result(reference: Any) -> Any:
    try:
        return await reference
    except RayError as error:
        raise WorkerLost("it died") from error


async def _within(seconds: float, action: Callable[[], T]) -> T:
    """A call to a head node that is gone can outlast the command."""
    try:
        return await asyncio.wait_for(in_daemon_thread(action), seconds)
    except TimeoutError:
        raise TimeoutError("it does not answer") from None
