"""Adopting a fix as one of the project's variants. Nothing that is there already is changed."""

import re
import textwrap
from pathlib import Path, PurePath

from assay.engine.lab import Lab
from assay.errors import UsageError
from assay.files import read_text
from assay.files.yaml import dump_yaml, parse_yaml
from assay.iterate.adoption import Adoption, prompt_files
from assay.iterate.changes import NamedConfig
from assay.iterate.punch_lists import Item, VariantEntry
from assay.llm.messages import Json
from assay.versus.workflows import STARTERS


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


def plan_adoption(lab: Lab, item: Item, file: Path | None = None) -> Adoption:
    """What adopting a punch list's item would write. `file` is by default `variants/<workflow>.yaml`."""
    if item.variant is None:
        raise UsageError(f"Item {item.id[:8]} has no variant to adopt. Its fix is for you to make: {item.fix}")
    file, entry = file or variants_file(lab, item.workflow), item.variant.entry
    writes = prompt_files(item.variant, file.parent)
    before, others = (read_text(file), {}) if file.exists() else _new_file(item.workflow, file)
    listed = _variants(before, file)
    if not any(isinstance(one, dict) and one.get("name") == entry["name"] for one in listed):
        writes[file] = _appended(before, _beside(listed, entry, item), file)
    missing = {path: text for path, text in (others | writes).items() if path == file or not path.exists()}
    return Adoption(item, entry["name"], file, missing)


def _beside(listed: list[object], entry: Json, item: Item) -> Json:
    """The budget of its test is no part of a fix. Where `--budget` sets the baseline's, it sets this one's too."""
    variants = [one for one in listed if isinstance(one, dict)]
    baseline = next((one for one in variants if one.get("name") == "baseline"), variants[0] if variants else {})
    if "budget" in baseline or (item.change and "budget" in item.change.knobs):
        return entry
    return {knob: value for knob, value in entry.items() if knob != "budget"}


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
