"""Every kind of file that users edit gives one result however it was saved, or names its line and the cause."""

import os
import re
import resource
import unicodedata
from pathlib import Path

import pytest

from assay import UsageError
from assay.config import Settings
from assay.evals.variants import read_variant_file
from assay.files import read_text, write_text
from assay.files.documents.document import as_markdown
from assay.files.documents.sources import open_source
from assay.files.tables import as_csv, read_columns
from assay.files.toml import read_env, read_toml
from assay.forks.overrides import Overrides
from assay.study.frontmatter import read_study
from assay.versus import DraftAndEdit
from assay.versus.reporting.calibration import calibrate_verdicts


def essay(path):
    document = open_source(path).items[0].read()
    return document.title, document.front_matter.get("baseline"), as_markdown(document.blocks)


def overrides(path):
    return Overrides.read(path).values


def variants(path):
    return read_variant_file(path, DraftAndEdit, dict, path.parent).workflows


def study(path):
    found = read_study(path.parent)
    return found.question, found.task, [dict(cell.factors) for cell in found.cells], list(found.problems)


def gold(path):
    return [(score.judge, score.n, score.accuracy) for score in calibrate_verdicts(path).overall]


def settings(path):
    return read_toml(path, Settings).model_dump(exclude_defaults=True)


STUDY = """---
id: q
question: Café?
task: completion
factors:
  model: [4.10, no]
controls:
outcomes: [cost_usd]
min_replicates: 1
---
"""
HEADER = "judge,gold,winner_original,winner_swapped\n"
SAMPLES = {
    "a.md": (essay, "---\nbaseline: Zoë\n---\n# Café\n\nIt’s here.\n", ("Café", "Zoë", "It’s here.")),
    "o.yaml": (
        overrides,
        "model: 4.10\neffort: low\nsystem_prompt: no\nedits: [{find: true, replace: é}]\n",
        {"model": "4.10", "effort": "low", "system_prompt": "no", "edits": [{"find": "true", "replace": "é"}]},
    ),
    "v.yaml": (variants, "variants:\n  - name: no é\n    n_critics: 010\n", {"no é": {"n_critics": "010"}}),
    "README.md": (study, STUDY, ("Café?", "completion", [{"model": "4.10"}, {"model": "no"}], [])),
    "g.csv": (gold, f"{HEADER}José,1,1,tie\nJosé,2,2,2\n", [("José", 2, 0.75)]),
    "assay.toml": (settings, '[models."é"]\neffort = "low"\n', {"models": {"é": {"effort": "low"}}}),
    ".env": (lambda path: read_env(path)["LAB_KEY"], "# For the café\nLAB_KEY=clé\n", "clé"),
}
WORDS = r"\b(baseline|model|effort|low|edits|find|variants|name|n_critics|id|task|completion|factors|judge|tie)\b"
SAVED = {
    "plainly": str.encode,
    "by Notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "by PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "as Windows-1252": lambda text: text.encode("cp1252"),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
    "with blank lines": lambda text: ("\n \n" + text.replace("\n", "\n\n")).encode(),
    "in other case": lambda text: re.sub(WORDS, lambda w: w[0].upper(), text).replace("LAB_KEY", "lab_key").encode(),
    "under a title": lambda text: f"# Café\n\n{text.replace('# Café', '')}".encode(),
}


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return SAMPLES[name.replace("o.json", "o.yaml").replace("g.jsonl", "g.csv")][0](tmp_path / name)

    return read


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("name", SAMPLES)
def test_the_result_is_the_same(read, name, how):
    _, text, expected = SAMPLES[name]
    assert read(name, SAVED[how](text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\njudge;gold;winner_original;winner_swapped\nj;1,00;1,00;2,00\n",
        f"[Draft] My labels\n{',,,' + chr(10)}" + "\n" * 30 + f"{HEADER}j,１,1.0,Tie.\n",
        f'"notes, if any",{HEADER}2,j,1,1,2\n',
    ],
)
def test_gold_labels_from_a_spreadsheet(read, text):
    assert read("g.csv", text) == [("j", 1, 0.5)]


def test_records_joined_from_two_files_with_marks(read):
    record = '{"judge": "j", "gold": 1, "winner_original": 1, "winner_swapped": 2}\n'.encode("utf-8-sig")
    assert read("g.jsonl", record * 2) == [("j", 2, 0.5)]


def test_variants_can_share_knobs_by_merging(read):
    text = "variants:\n- &first {name: a, n_critics: 1, with_planner: no}\n- {<<: *first, name: b, n_critics: 2}"
    assert read("v.yaml", text)["b"] == {"n_critics": "2", "with_planner": "no"}


def test_overrides_keep_words_as_written_and_json_as_json(read):
    tools = "tools: [{name: t, input_schema: {maxItems: 2, additionalProperties: false}}]"
    values = read("o.yaml", f"thinking_off: Yes\nmodel: ~\nuser_messages: [{{role: user, content: True}}]\n{tools}")
    assert values == {
        "thinking_off": True,
        "user_messages": [{"role": "user", "content": "True"}],
        "tools": [{"name": "t", "input_schema": {"maxItems": 2, "additionalProperties": False}}],
    }


def test_a_key_pasted_in_curly_quotes_beside_another_tools_lines(read):
    assert read(".env", "source ./other.sh\nexport LAB_KEY=“abc”\n") == "abc"


@pytest.mark.parametrize(
    ("name", "content", "line", "cause"),
    [
        ("a.md", "Café and thé.\n\nA stray ".encode() + b"\x92.", 3, "not utf-8 like the rest"),
        ("a.md", "\n+++\ntitle = Maps\n+++\nText.", 3, "Put text in quotes"),
        ("o.yaml", "model: a\n\ntemprature: 1", 3, "Did you mean 'temperature'"),
        ("o.yaml", "model: a\ntemperature: 0,5", 2, "temperature: Input should be a valid number"),
        ("o.yaml", "model: a\nModel: b", 1, "'model' is given twice"),
        ("o.yaml", "edits:\n\t- find: a", 2, "Indent with spaces"),
        ("o.yaml", "model:\u00a0a\neffort: low", 2, "no-break space"),
        ("o.yaml", "system_prompt: Note: be brief", 1, "in quotes"),
        ("o.yaml", "model: a\nsystem_prompt: \x1b[0m", 2, "U+001B"),
        ("o.json", '{\n"model": "a",\n"max_tokens": 0}', 3, "greater than 0"),
        ("o.json", '{\n"model": “a”}', 2, "curly quotes"),
        ("v.yaml", "variants:\n- name: a\n- name: a", 3, "two variants are named 'a'"),
        ("README.md", STUDY.replace("Café?", "[a, b]"), 3, "one plain value"),
        ("g.csv", f'{HEADER}"j,1,1,1\nj,1,1,1\n', 2, "not valid CSV"),
        ("g.csv", f"{HEADER}j,1,1,1\nTotal,7,1,1\n", 3, "must be 1, 2 or tie"),
        ("g.jsonl", '\n{"gold": 1, "gold": 2}', 2, "'gold' is given twice"),
        ("assay.toml", '[versus]\nexclude = [\n"a",\n]\n\n[models.x]\nmax_token = 5\n', 7, "Did you mean"),
        ("assay.toml", "[models.y]\n[models.x]\nprice = { input = 1 }\n[models.z]", 3, "output: Field required"),
        ("assay.toml", "[models.x]\nthinking = False", 2, "lower case"),
        ("assay.toml", '[databases]\nprod = "sqlite:///C:\\Users\\me"', 2, "single quotes"),
        (".env", "A=1\n\nLAB_KEY: SECRET", 3, "NAME=value"),
        (".env", 'LAB_KEY="SECRET\n', 1, "quote closed"),
        (".env", '$env:LAB_KEY="SECRET"', 1, "NAME=value"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named_with_file_line_and_cause(read, name, content, line, cause):
    with pytest.raises(UsageError) as refusal:
        read(name, content)
    message = str(refusal.value)
    assert (name in message, re.findall(r"line (\d+)", message), cause in message) == (True, [str(line)], True), message
    assert "SECRET" not in message


def test_a_workbook_is_named_as_such(read):
    with pytest.raises(UsageError, match=r"workbook.*Save it as CSV"):
        read("g.csv", b"PK\x03\x04\x14\0\0\0")


def test_no_cell_or_heading_of_a_csv_is_a_formula(tmp_path):
    cells = ["=1+1", " @a", "\tb", "-c", "plain"]
    write_text(tmp_path / "out.csv", as_csv(["=text", "n"], [{"=text": cell, "n": -1} for cell in cells]))
    rows = read_columns(tmp_path / "out.csv", {"text": (), "n": ()}, {})
    assert [row.values["text"] for row in rows] == ["'=1+1", "' @a", "'\tb", "'-c", "plain"]
    assert ({row["n"] for row in rows}, read_text(tmp_path / "out.csv")[:6]) == ({"-1"}, "'=text")


def test_a_write_that_runs_out_of_room_leaves_the_file_as_it_was(tmp_path):
    write_text(path := tmp_path / "findings.md", "Mine.")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, before[1]))
    try:
        with pytest.raises(UsageError, match=r"Cannot write .*findings\.md"):
            write_text(path, "x" * 2_000_000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert (read_text(path), list(tmp_path.iterdir())) == ("Mine.", [path])


def test_a_write_keeps_links_permissions_and_devices(tmp_path):
    write_text(path := tmp_path / "private", "Old.")
    path.chmod(0o600)
    (link := tmp_path / "link").symlink_to(path)
    write_text(link, "New.")
    assert (read_text(path), path.stat().st_mode & 0o777, link.is_symlink()) == ("New.", 0o600, True)
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_text(Path(pipe), "Through.")
    assert (os.read(reader, 100), pipe.is_fifo()) == (b"Through.", True)
    os.close(reader)
