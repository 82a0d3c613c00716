"""How a command and its workers call each other, whatever carries the bytes."""

import asyncio
import hashlib
import inspect
import io
import pickle
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from importlib.util import module_from_spec, spec_from_file_location
from itertools import count
from operator import attrgetter
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, Protocol

from ray.cloudpickle import CloudPickler

from assay.engine.failures import Stopped, explain
from assay.errors import UsageError

Envelope = tuple[str, int, str, bytes]
"""A message: its kind, the number of its call, the name of its handler, and its pickled arguments or result."""


class WorkerLost(Exception):
    """A worker has died or stopped answering."""


@dataclass(frozen=True)
class ClusterNode:
    id: str
    address: str
    cpus: float


class WorkerProcess(Protocol):
    """A `MessageQueue` on some node. Each method but `kill` may raise `WorkerLost`."""

    async def started(self) -> tuple[str, str | None]:
        """Its host, and its `source_version`, which is None if assay cannot be imported there."""

    async def put(self, messages: list[Envelope]) -> None: ...

    async def take(self) -> list[Envelope]: ...

    def kill(self) -> None: ...


class Cluster(Protocol):
    """All that assay asks of a cluster: to list its nodes, and to start a process."""

    async def connect(self) -> None: ...

    async def nodes(self) -> list[ClusterNode]: ...

    def start(self, node: ClusterNode | None, cpus: float) -> WorkerProcess:
        """Starts a process on that node, or on any that has the cores free."""

    def disconnect(self) -> None: ...


@cache
def source_version() -> str:
    """Identifies this assay's source. Two checkouts can share a version number and still send different requests."""
    contents = hashlib.sha256()
    files = Path(__file__).parents[1].rglob("*")
    for path in sorted(path for path in files if path.suffix in {".py", ".md"}):
        contents.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return f"{version('assay')}+{contents.hexdigest()[:8]}"


def _ignore(_: object) -> None: ...


class Codec:
    """Pickles objects for another copy of the project.

    A path in one copy arrives as the same path in the other, and a class from a workflow's file is taken from that
    file there. Code that has no importable file, as in a script or a notebook, is sent whole. The callbacks are
    told of each path of the project, and of each file whose code is sent whole.
    """

    def __init__(
        self, root: Path, on_path: Callable[[Path], None] = _ignore, on_code: Callable[[str], None] = _ignore
    ) -> None:
        self.root = root
        self.on_path = on_path
        self.on_code = on_code
        self._modules: dict[Path, ModuleType] = {}

    def dumps(self, value: Any) -> bytes:
        with io.BytesIO() as file:
            try:
                _Pickler(file, self).dump(value)  # type: ignore[no-untyped-call]
            except (pickle.PicklingError, TypeError) as error:
                raise UsageError(f"A workflow or its input cannot be sent to a worker: {error}.") from error
            return file.getvalue()

    def loads(self, data: bytes) -> Any:
        return _Unpickler(io.BytesIO(data), self).load()

    def portable(self, error: BaseException) -> BaseException:
        """The error itself if it can be sent, with its traceback as a note."""
        told = "".join(traceback.format_exception(error)).rstrip()
        try:
            self.loads(self.dumps(error))
        except Exception:
            error = RuntimeError(explain(error))
        error.add_note(f"In another process:\n{told}")
        return error

    def name_of(self, path: Path) -> str:
        """The path as it is sent: relative, if it is in the project."""
        whole = path.absolute()
        inside = next((one for one in (whole, whole.resolve()) if one.is_relative_to(self.root)), None)
        if inside is None:
            return str(path)
        self.on_path(inside)
        return inside.relative_to(self.root).as_posix()

    def module(self, name: str, file: str) -> ModuleType:
        path = self.root / file
        if getattr(sys.modules.get(name), "__file__", None) == str(path):
            return sys.modules[name]
        if path not in self._modules:
            spec = spec_from_file_location(name, path)
            if not (path.is_file() and spec and spec.loader):
                raise UsageError(f"{file} is outside the project, so it is not shipped. Move it into the project.")
            sys.path.append(str(path.parent))
            module = sys.modules[name] = module_from_spec(spec)
            spec.loader.exec_module(module)
            self._modules[path] = module
        return self._modules[path]


class Channel:
    """One end of the connection between a command and a worker. Messages arrive in the order sent.

    A message names a method of the other end's `handlers`, such as `session.halt`: a plain one for `tell`, and an
    async one for `call`.
    """

    def __init__(
        self, send: Callable[[Envelope], None], codec: Codec, handlers: object, on_fault: Callable[[Exception], None]
    ) -> None:
        self._send = send
        self._codec = codec
        self._handlers = handlers
        self._on_fault = on_fault
        self._numbers = count()
        self._awaited: dict[int, asyncio.Future[Any]] = {}
        self._serving: dict[int, asyncio.Task[None]] = {}
        self._lost: WorkerLost | None = None

    def tell(self, name: str, *arguments: Any) -> None:
        self._send(("tell", 0, name, self._codec.dumps(arguments)))

    async def call(self, name: str, *arguments: Any) -> Any:
        """Cancelling this cancels the work at the other end."""
        if self._lost:
            raise self._lost
        number = next(self._numbers)
        self._send(("call", number, name, self._codec.dumps(arguments)))
        self._awaited[number] = asyncio.get_running_loop().create_future()
        try:
            returned, payload = await self._awaited[number]
        except asyncio.CancelledError:
            self._send(("cancel", number, name, b""))
            raise
        finally:
            del self._awaited[number]
        if returned:
            return self._codec.loads(payload)
        raise self._codec.loads(payload)

    def receive(self, message: Envelope) -> None:
        kind, number, name, payload = message
        if kind == "tell":
            try:
                attrgetter(name)(self._handlers)(*self._codec.loads(payload))
            except Exception as error:
                self._on_fault(error)
        elif kind == "call":
            self._serving[number] = asyncio.create_task(self._serve(number, name, payload))
            self._serving[number].add_done_callback(lambda _: self._serving.pop(number))
        elif kind == "cancel":
            if task := self._serving.get(number):
                task.cancel()
        elif (awaited := self._awaited.get(number)) and not awaited.done():
            awaited.set_result((kind == "return", payload))

    async def stop_serving(self) -> None:
        for task in self._serving.values():
            task.cancel()
        await asyncio.gather(*self._serving.values(), return_exceptions=True)

    def close(self, lost: WorkerLost) -> None:
        """Every call, now or later, raises `lost`."""
        self._lost = lost
        for awaited in self._awaited.values():
            if not awaited.done():
                awaited.set_exception(lost)

    async def _serve(self, number: int, name: str, payload: bytes) -> None:
        try:
            result = await attrgetter(name)(self._handlers)(*self._codec.loads(payload))
            self._send(("return", number, name, self._codec.dumps(result)))
        except (Exception, Stopped) as error:
            self._send(("raise", number, name, self._codec.dumps(self._codec.portable(error))))


class _Pickler(CloudPickler):
    def __init__(self, file: io.BytesIO, codec: Codec) -> None:
        super().__init__(file)  # type: ignore[no-untyped-call]
        self._codec = codec

    def persistent_id(self, value: object) -> tuple[str, ...] | None:
        if isinstance(value, Path):
            name = self._codec.name_of(value)
            return (name,) if value.is_absolute() else None
        if isinstance(value, CodeType):
            self._codec.on_code(value.co_filename)
        if isinstance(value, type | FunctionType) and (file := _workflow_file(value)):
            return self._codec.name_of(file), value.__module__, value.__qualname__
        return None

    def reducer_override(self, value: object) -> Any:
        # Pickle would call such an error's constructor with its message, which it may not take.
        if isinstance(value, BaseException) and inspect.isfunction(type(value).__init__):
            return _bare_error, (type(value), value.args), vars(value)
        return super().reducer_override(value)  # type: ignore[no-untyped-call]


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, codec: Codec) -> None:
        super().__init__(file)
        self._codec = codec

    def persistent_load(self, key: tuple[str, ...]) -> Any:
        if len(key) == 1:
            return self._codec.root / key[0]
        file, module, name = key
        return getattr(self._codec.module(module, file), name)


def _workflow_file(value: type | FunctionType) -> Path | None:
    """The file that defines it, if that was run by its path and so cannot be imported by name."""
    module = sys.modules.get(value.__module__)
    if module is None or module.__name__ == "__main__" or getattr(module, "__spec__", None):
        return None
    file = getattr(module, "__file__", None)
    return Path(file) if file and file.endswith(".py") and hasattr(module, value.__qualname__) else None


def _bare_error(kind: type[BaseException], args: tuple[Any, ...]) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    return error
