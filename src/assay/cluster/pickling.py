"""Objects on their way between two copies of a project.

A path in one copy arrives as the same path in the other, and a class from a workflow's file is taken
from that file there. Code that has no importable file, as in a script or a notebook, travels whole.
"""

import inspect
import io
import pickle
import sys
import traceback
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ray.cloudpickle import CloudPickler

from assay.engine.failures import explain
from assay.errors import UsageError


def _ignore(_: object) -> None: ...


class Codec:
    """The callbacks hear of each path of the project, and each file of code that travels whole."""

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
        """Relative if it is in the project."""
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
            if not path.is_file():
                raise UsageError(f"{file} is outside the project, so it is not shipped. Move it into the project.")
            spec = spec_from_file_location(name, path)
            assert spec
            assert spec.loader
            sys.path.append(str(path.parent))
            module = sys.modules[name] = module_from_spec(spec)
            spec.loader.exec_module(module)
            self._modules[path] = module
        return self._modules[path]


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
