"""Budgeted research over a graph of questions, claims and judgements. See docs/research.md for the public names.

They load on first use, so that a command that needs only a workspace's name does not load the orchestrators.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from assay.research._api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    if name.isidentifier() and find_spec(f"{__name__}.{name}") is None:
        api = import_module(f"{__name__}._api")
        if name == "__all__" or name in api.__all__:
            return getattr(api, name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
