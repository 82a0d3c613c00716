"""Adopting a punch list's item: finding it and, for an eval, making it the eval's first candidate."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from assay.engine.lab import Lab
from assay.engine.workflows.prompts import PromptFile
from assay.errors import UsageError, expand_id
from assay.evals import definitions
from assay.evals.candidates import Ask
from assay.files import read_text, write_text
from assay.files.yaml import dump_yaml
from assay.iterate.editing import Editor
from assay.iterate.punch_lists import Item, VariantEntry, all_punch_lists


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


def find_item(lab: Lab, item_id: str) -> Item:
    newest = {item.id: item for found in all_punch_lists(lab).values() for item in found.items}
    if not any(known.startswith(item_id.lower()) for known in newest):
        raise UsageError(
            f"No punch list has an item '{item_id}'. `assay iterate` prints each item's id. "
            "A fork's id goes to `assay fork promote`."
        )
    return newest[expand_id("item", item_id.lower(), newest)]


def prompt_files(variant: VariantEntry, folder: Path) -> dict[Path, str]:
    """Those that are still to be written."""
    files = {folder / name: text for name, text in variant.files.items()}
    for path, text in files.items():
        if path.exists() and read_text(path).strip() != text.strip():
            raise UsageError(f"{path} is there already, with other words. Move it away first.")
    return {path: text for path, text in files.items() if not path.exists()}


def candidate_entry(
    definition: definitions.Definition, name: str, editor: Editor, changed: Mapping[str, str]
) -> VariantEntry:
    """The eval's first candidate with the `changed` prompts and knobs, as the eval's file would list it."""
    first, workflow = definition.candidates[0], editor.build(editor.settings | dict(changed))
    entry: dict[str, Any] = {"name": name} | first.model_dump(exclude_defaults=True, exclude={"name", "variants"})
    knobs, files = entry.pop("knobs", {}), {}
    # What a file of variants set has to be written out, as the entry names that file no more.
    for knob in sorted(editor.workflow.model_fields_set | changed.keys() if first.variants else changed):
        value = getattr(workflow, knob)
        is_template = isinstance(workflow, Ask) and knob == "prompt"
        if isinstance(value, PromptFile) and (is_template or knob.endswith("_path")):
            path = f"prompts/{name}_{knob.removesuffix('_path')}.md"
            (entry if is_template else knobs)[knob], files[path] = path, f"{value.text}\n"
        elif knob == "model" and value:
            entry[knob] = str(value)
        else:
            knobs[knob] = to_jsonable_python(value)
    return VariantEntry(entry=entry | ({"knobs": knobs} if knobs else {}), files=files)


def plan_eval_adoption(lab: Lab, item: Item) -> Adoption:
    """It becomes the baseline, which the next iterate builds on. The other candidates stay."""
    assert item.eval and item.variant
    definition, file = definitions.load(lab.project, item.eval), definitions.file_of(lab.project, item.eval)
    entry = definitions.CandidateEntry.model_validate(item.variant.entry)
    writes = prompt_files(item.variant, lab.project.root)
    if all(one.name != entry.name for one in definition.candidates):
        before = definition.model_dump(exclude_defaults=True)
        if (text := read_text(file)) != dump_yaml(before):  # It may have comments, which would be lost.
            writes[file.with_suffix(".yaml.old")] = text
        writes[file] = dump_yaml(before | {"candidates": [item.variant.entry, *before["candidates"]]})
    return Adoption(item, str(entry.name), file, writes)
