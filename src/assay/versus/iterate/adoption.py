"""Adopting a fix as one of the project's variants. Nothing that is there already is changed."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path, PurePath

from assay.engine.lab import Lab
from assay.errors import UsageError, expand_id
from assay.files import read_text, write_text
from assay.files.yaml import dump_yaml, parse_yaml
from assay.iterate.changes import NamedConfig
from assay.iterate.punch_lists import Item, VariantEntry, all_punch_lists
from assay.llm.messages import Json
from assay.versus.workflows import STARTERS


@dataclass(frozen=True)
class Adoption:
    item: Item
    name: str
    file: Path
    writes: dict[Path, str]
    """Empty if the variant is there already."""

    def apply(self) -> None:
        # The list of variants goes last, so that it never names a prompt that is missing.
        for path, text in sorted(self.writes.items(), key=lambda write: write[0] == self.file):
            write_text(path, text)


def variants_file(lab: Lab, workflow: str) -> Path:
    """Where the project keeps its variants of a workflow, and adopted fixes go."""
    return lab.project.root / "variants" / f"{workflow}.yaml"


def variant_entry(variant: NamedConfig, item: Item) -> VariantEntry:
    """Whole, so that it is what was tested wherever it is put. Only the model is left to `--model`."""
    entry, files = {"name": variant.name, "description": " ".join(item.fix.split())}, {}
    for knob, value in variant.settings.items():
        if isinstance(value, dict) and value.keys() == {"path", "text"}:
            own = PurePath(value["path"]).stem == variant.name
            entry[knob] = f"prompts/{variant.name}{'' if own else '_' + knob.removesuffix('_prompt_path')}.md"
            files[entry[knob]] = value["text"] + "\n"
        elif knob != "model" or value != item.model:
            entry[knob] = value
    return VariantEntry(entry=entry, files=files)


def plan_adoption(lab: Lab, item_id: str, file: Path | None = None) -> Adoption:
    """What adopting a punch list's item would write. `file` is by default `variants/<workflow>.yaml`."""
    item = _find(lab, item_id)
    if item.variant is None:
        raise UsageError(f"Item {item.id[:8]} has no variant to adopt. Its fix is for you to make: {item.fix}")
    file, entry = file or variants_file(lab, item.workflow), item.variant.entry
    writes = {file.parent / name: text for name, text in item.variant.files.items()}
    for path, text in list(writes.items()):
        if path.exists() and read_text(path).strip() != text.strip():
            raise UsageError(f"{path} is there already, with other words. Move it away first.")
    before, others = (read_text(file), {}) if file.exists() else _new_file(item.workflow, file)
    listed = _variants(before, file)
    if not any(isinstance(one, dict) and one.get("name") == entry["name"] for one in listed):
        writes[file] = _appended(before, entry, file)
    missing = {path: text for path, text in (others | writes).items() if path == file or not path.exists()}
    return Adoption(item, entry["name"], file, missing)


def _find(lab: Lab, item_id: str) -> Item:
    newest = {item.id: item for found in all_punch_lists(lab).values() for item in found.items}
    if not any(known.startswith(item_id.lower()) for known in newest):
        raise UsageError(f"No punch list has an item '{item_id}'. `assay iterate` prints each item's id.")
    return newest[expand_id("item", item_id.lower(), newest)]


def _new_file(workflow: str, file: Path) -> tuple[str, dict[Path, str]]:
    """The starter set and its prompts, so that the next iterate runs all that this one did."""
    starter = STARTERS / f"{workflow}.yaml"
    if not starter.is_file():
        return "variants:\n  - name: baseline\n", {}
    text = read_text(starter)
    return text, {file.parent / name: read_text(STARTERS / name) for name in re.findall(r"prompts/\w+\.md", text)}


def _variants(text: str, file: Path) -> list[object]:
    data = parse_yaml(text, str(file))
    if not (isinstance(data, dict) and isinstance(listed := data.get("variants"), list)):
        raise UsageError(f"{file} must have `variants:`, with a list under it.")
    return listed


def _appended(text: str, entry: Json, file: Path) -> str:
    """As text, which keeps the user's comments and layout."""
    addition = dump_yaml([entry])
    if block := re.search(
        r"^variants:.*\n(?:[ \t]*(?:#.*)?\n)*( *)-.*\n(?:[ \t#-].*\n|\n)*", f"{text}\n", re.MULTILINE
    ):
        head, tail = text[: block.end()].rstrip(), text[block.end() :]
        result = f"{head}\n{textwrap.indent(addition, block[1])}{tail}"
        if _variants(result, file) == [*_variants(text, file), *parse_yaml(addition, "the entry")]:
            return result
    raise UsageError(f"The variants in {file} are not a plain list that can be added to. Give another file with --to.")
