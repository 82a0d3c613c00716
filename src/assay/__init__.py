"""A lab for LLM workflows.

The public API is the names here, and those that `assay.evals`, `versus`, `forks`, `research`, `iterate`, `cluster`
and `testing` export. All else is private. The names here load on first use, so that `--help` starts at once.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from assay._api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    # `from assay import cli` asks here before it looks for the submodule, and must not load the engine.
    if name.isidentifier() and find_spec(f"assay.{name}") is None:
        api = import_module("assay._api")
        if name == "__all__" or name in api.__all__:
            return getattr(api, name)
    raise AttributeError(f"module 'assay' has no attribute '{name}'")
