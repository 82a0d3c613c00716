"""Parses and writes YAML so that values such as `no`, `4.10` and `2026-01-01` stay as they were written."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

import yaml

from assay import limits
from assay.errors import UsageError
from assay.text import folded, typing_hint

_MERGE = "<<"


class _OverLimit(yaml.MarkedYAMLError):
    pass


class _BoundedLoader(yaml.BaseLoader):
    """Measures the tree as it is read. An alias counts as all that it stands for, since it will be used so."""

    def __init__(self, stream: str) -> None:
        super().__init__(stream)
        self._depth = self._values = self._characters = 0
        self._anchored: dict[str, tuple[int, int]] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        values, characters = self._values, self._characters
        is_alias = isinstance(event, yaml.AliasEvent)
        more = self._anchored.get(event.anchor, (1, 0)) if is_alias else (1, len(getattr(event, "value", "")))
        self._values, self._characters, self._depth = values + more[0], characters + more[1], self._depth + 1
        self._check(event.start_mark)
        node = super().compose_node(parent, index)
        self._depth -= 1
        if event.anchor and not is_alias:
            self._anchored[event.anchor] = self._values - values, self._characters - characters
        return node

    def _check(self, mark: yaml.Mark) -> None:
        for size, limit, unit in (
            (self._depth, limits.NESTING, "levels of nesting"),
            (self._values, limits.YAML_VALUES, "values, counting what its aliases stand for"),
            (self._characters, limits.SETTINGS_CHARACTERS, "characters, counting what its aliases stand for"),
        ):
            if size > limit:
                raise _OverLimit(problem=f"the YAML is over the limit of {limit:,} {unit}", problem_mark=mark)


class _TextLoader(_BoundedLoader):
    """Every scalar is a string, a key may not be given twice, and `<<: *name` merges."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"the key '{key.value}' is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        own = super().construct_mapping(node, deep=True)
        merges = any(key.value == _MERGE and key.style is None for key, _ in node.value)
        merged = own.pop(_MERGE) if merges else []
        bases = merged if isinstance(merged, list) else [merged]
        if not all(isinstance(base, dict) for base in bases):
            raise yaml.MarkedYAMLError(problem=f"{_MERGE} takes keys and values", problem_mark=node.start_mark)
        pairs = [pair for base in [*reversed(bases), own] for pair in base.items()]
        return {key if isinstance(key, str) else json.dumps(key): value for key, value in pairs}


class _TypedLoader(_TextLoader):
    """An unquoted scalar is also null, a boolean or a number, if that is just how JSON would write one."""

    spellings: Mapping[str, str] = {"": "null", "~": "null", "True": "true", "False": "false"}

    def construct_scalar(self, node: Any) -> Any:
        text = super().construct_scalar(node)
        if node.style is not None:
            return text
        spelling = self.spellings.get(str(text), str(text))
        try:
            value = json.loads(spelling, parse_constant=str)
        except ValueError:
            return text
        return value if json.dumps(value) == spelling else text


class _DataLoader(_TypedLoader):
    """Only a value that would be written again in the same way has a type, so `True` and `~` are text."""

    spellings: Mapping[str, str] = {"": "null"}


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Characters that YAML takes for line ends survive only as escapes.
        style = '"' if set(data) & set("\x85\u2028\u2029") else "|" if "\n" in data else None
        if style is None and _looks_typed(data):
            style = "'"
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)

    def represent_float(self, data: float) -> yaml.ScalarNode:
        """As JSON spells it, unquoted. YAML's own `1.0e-12` would be read back as text."""
        text = json.dumps(data)
        tag = self.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
        return self.represent_scalar(tag, text)


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(float, _Dumper.represent_float)


def parse_yaml(text: str, origin: str, *, first_line: int = 1, typed: bool = False, as_written: bool = False) -> Any:
    if len(text) > limits.SETTINGS_CHARACTERS:
        raise UsageError(f"{origin} is longer than the limit of {limits.SETTINGS_CHARACTERS:,} characters.")
    try:
        return yaml.load(text, Loader=_DataLoader if as_written else _TypedLoader if typed else _TextLoader)
    except yaml.MarkedYAMLError as error:
        index = error.problem_mark.line if error.problem_mark else 0
        problem = f"{error.context}, {error.problem}." if str(error.problem).startswith("but ") else f"{error.problem}."
        if not isinstance(error, _OverLimit):
            problem = f"not valid YAML: {problem}{_hint(text, index)}"
        raise UsageError(f"{origin}, line {first_line + index}: {problem}") from error
    except yaml.reader.ReaderError as error:
        line = first_line + text.count("\n", 0, error.position)
        raise UsageError(f"{origin}, line {line}: YAML cannot hold the character U+{error.character:04X}.") from error


def line_finder(text: str, *, first_line: int = 1) -> Callable[[tuple[str | int, ...]], int | None]:
    """For YAML that is known to parse: the line of a key or list item, or else of the nearest one above it."""
    root = yaml.compose(text, Loader=_TextLoader)

    def line_of(path: tuple[str | int, ...]) -> int | None:
        node, line = root, None
        for step in path:
            if isinstance(node, yaml.MappingNode):
                named = [pair for pair in node.value if pair[0].value == step]
                found = named or [pair for pair in node.value if folded(str(pair[0].value)) == folded(str(step))]
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
                found = [(item, item) for item in node.value[step : step + 1]]
            else:
                break
            if not found:
                break
            start, node = found[0]
            line = first_line + start.start_mark.line
        return line

    return line_of


def dump_yaml(value: Any) -> str:
    """For people to edit: long text is in blocks, and nothing is wrapped."""
    return yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=2**30)


def _hint(text: str, index: int) -> str:
    lines = "\n".join(text.split("\n")[max(0, index - 1) : index + 1])
    if re.search(r"(?m)^ *\t", lines):
        return " Indent with spaces, not tabs."
    return typing_hint(lines) or (" Put a value that holds ': ' in quotes." if re.search(": .*: ", lines) else "")


def _looks_typed(text: str) -> bool:
    try:
        return not isinstance(json.loads(text), str)
    except (ValueError, RecursionError):
        return False
