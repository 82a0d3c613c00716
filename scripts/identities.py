"""Keeps the identity of released workflows while assay's own code is rearranged. See the fingerprint's docstring.

python scripts/identities.py                  after a change that leaves every built-in's requests as they were
python scripts/identities.py --changed NAME…  after a change to what those do: their runs are then made anew
python scripts/identities.py --release NAME   at a release, to store the descriptions that it has added
"""

import argparse
import json
import lzma
import pkgutil
import sys
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import FunctionType
from typing import Any

from assay.engine.fingerprint import _Describer, code_hash

FOLDER = Path(__file__).parents[1] / "src" / "assay" / "engine" / "released"
UNCHANGED, DESCRIPTIONS = FOLDER / "unchanged.json", FOLDER / "descriptions.json.xz"
PACKAGES = (
    "assay",
    *(f"assay.{name}" for name in ("evals", "versus", "forks", "research", "iterate", "cluster", "testing")),
)


class Recorder(_Describer):
    """Stores each description under a key, in place of nesting it."""

    def __init__(self, release: str, descriptions: dict[str, Any]) -> None:
        super().__init__("assay")
        self.release, self.descriptions = release, descriptions
        self.keys: dict[int | str, str] = {}

    def describe(self, value: Any) -> Any:
        description = super().describe(value)
        if (identity := self._shared_name(value) or id(value)) not in self._seen:
            assert not isinstance(value, set | frozenset) or all(id(item) not in self._seen for item in value), value
            return description
        key = self.keys.setdefault(
            identity, identity if isinstance(identity, str) else f"{self.release}/{len(self.keys)}"
        )
        if description != "as above":
            self.descriptions[key] = description
        return {"$ref": key}

    def _recalled(self, stored: Any) -> Any:
        return stored


def public_code() -> dict[str, Any]:
    """The built-in workflows, and the public classes and functions that a description goes into."""
    found = {entry.name: entry.load() for entry in entry_points(group="assay.workflows")}
    for package in PACKAGES:
        found |= {
            f"{package}.{name}": pkgutil.resolve_name(f"{package}:{name}") for name in import_module(package).__all__
        }
    is_own = _Describer("assay")._is_own
    return {name: one for name, one in found.items() if isinstance(one, type | FunctionType) and is_own(one.__module__)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--changed", nargs="+", default=[])
    parser.add_argument("--release")
    options = parser.parse_args()
    code = public_code()
    keys = {name: entry["key"] for name, entry in json.loads(UNCHANGED.read_bytes()).items()}
    if lost := sorted(keys.keys() - code.keys() - set(options.changed)):
        sys.exit(f"These are gone, or have moved where no description goes: {', '.join(lost)}")
    keys = {name: key for name, key in keys.items() if name not in options.changed}
    if options.release:
        recorder = Recorder(options.release, json.loads(lzma.decompress(DESCRIPTIONS.read_bytes())))
        keys = {name: recorder.describe(one)["$ref"] for name, one in code.items()}
        DESCRIPTIONS.write_bytes(lzma.compress(json.dumps(recorder.descriptions).encode()))
    entries = {name: {"name": code[name].__name__, "hash": code_hash(code[name]), "key": keys[name]} for name in keys}
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in sorted(entries.items()))
    UNCHANGED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
