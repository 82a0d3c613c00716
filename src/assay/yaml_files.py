"""YAML without its surprises: `no`, `4.10` and `2026-01-01` stay as they were written."""

import json
from typing import Any

import yaml

from assay.errors import UsageError

KeyPath = tuple[str | int, ...]


class _TextLoader(yaml.BaseLoader):
    """Every scalar is a string, and a key may not be given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"the key '{key.value}' is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return {
            key if isinstance(key, str) else json.dumps(key): value
            for key, value in super().construct_mapping(node, deep).items()
        }


class _TypedLoader(_TextLoader):
    """An unquoted scalar is also null, a boolean or a number, if that is just how JSON would write one."""

    def construct_scalar(self, node: Any) -> Any:
        text = super().construct_scalar(node)
        if node.style is not None:
            return text
        spelling = {"": "null", "~": "null", "True": "true", "False": "false"}.get(str(text), str(text))
        try:
            value = json.loads(spelling, parse_constant=str)
        except ValueError:
            return text
        return value if json.dumps(value) == spelling else text


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Characters that YAML takes for line ends survive only as escapes.
        style = '"' if set(data) & set("\x85\u2028\u2029") else "|" if "\n" in data else None
        if style is None and _looks_typed(data):
            style = "'"
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def parse_yaml(text: str, origin: str, *, first_line: int = 1, typed: bool = False) -> Any:
    try:
        return yaml.load(text, Loader=_TypedLoader if typed else _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = first_line + (error.problem_mark.line if error.problem_mark else 0)
        raise UsageError(f"{origin}, line {line}: not valid YAML: {error.problem}.") from error
    except RecursionError as error:
        raise UsageError(f"{origin}: the YAML is nested too deeply.") from error
    except yaml.YAMLError as error:
        raise UsageError(f"{origin}: not valid YAML: {error}") from error


def lines_in(text: str, *, first_line: int = 1) -> dict[KeyPath, int]:
    """The line of each key and list item, in YAML that is known to parse."""
    lines: dict[KeyPath, int] = {}
    seen: set[int] = set()  # Aliases can make a small file a huge tree.

    def visit(node: yaml.Node | None, path: KeyPath) -> None:
        if not isinstance(node, yaml.CollectionNode) or id(node) in seen:
            return
        seen.add(id(node))
        for index, item in enumerate(node.value):
            start, value = item if isinstance(item, tuple) else (item, item)
            key = str(start.value) if isinstance(item, tuple) else index
            lines[*path, key] = first_line + start.start_mark.line
            visit(value, (*path, key))

    visit(yaml.compose(text, Loader=_TextLoader), ())
    return lines


def dump_yaml(value: Any) -> str:
    """For people to edit: long text is in blocks, and nothing is wrapped."""
    return yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=2**30)


def _looks_typed(text: str) -> bool:
    try:
        return not isinstance(json.loads(text), str)
    except ValueError:
        return False
