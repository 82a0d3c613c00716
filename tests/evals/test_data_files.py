"""A data file gives the same samples in every format and however it was saved, or an error that names the cause."""

import csv
import datetime
import io
import json
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

from assay import UsageError, limits
from assay.evals.data.fields import as_text
from assay.evals.data.sources import read_rows
from assay.evals.samples import load_samples
from assay.files.yaml import dump_yaml

ROWS = [
    {"input": 'Say "no", twice;\nthen\tstop', "target": "no"},
    {"input": " Cafe\u0301 ", "target": "007"},
    {"input": "{{ 7 * 7 }}", "target": "1.10"},
]
TABLE = [list(ROWS[0]), *(list(row.values()) for row in ROWS)]


def delimited(table=TABLE, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(table)
    return text.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
SAVED = {
    "plain.csv": delimited(),
    "marked.CSV": delimited().encode("utf-8-sig"),
    "semicolons.csv": "sep=;\r\n" + delimited(delimiter=";"),
    "unicode.txt": delimited(delimiter="\t").encode("utf-16"),
    "tabs.tsv": delimited(delimiter="\t"),
    "titled.csv": delimited([["My questions", ""], [], ["Saved", "today"], *TABLE, ["", ""]]),
    "headings.csv": delimited([["Input ", "TARGET"], *TABLE[1:]]),
    "indexed.csv": delimited([[at or "", *row, ""] for at, row in enumerate(TABLE)]),
    "joined.csv": "\ufeff" + delimited(TABLE[:2]) + "\ufeff" + delimited([TABLE[0], *TABLE[2:]]),
    "list.json": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "cases": ROWS}),
    "lines.json": LINES,
    "list.jsonl": json.dumps(ROWS, indent=2),
    "windows.jsonl": ("\n" + LINES.replace("\n", "\r\n\r\n")).encode("utf-16"),
    "list.yaml": dump_yaml(ROWS).replace("\n", "\r\n"),
    "plain.xlsx": workbook(Data=TABLE),
    "titled.xlsx": workbook(Notes=[["Read me"], ["first"]], Data=[["Title"], [], *([None, *row] for row in TABLE)]),
}


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def essentials(source, **fields):
    return [(sample.id, sample.input, sample.target) for sample in load_samples(source, **fields)]


def values(source):
    return [sample.row for sample in load_samples(source)]


@pytest.mark.parametrize("name", SAVED)
def test_the_samples_are_the_same(save, name):
    assert essentials(save(name, SAVED[name])) == essentials(ROWS)


def test_parquet(tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    table = pytest.importorskip("pyarrow").Table.from_pylist(ROWS)
    parquet.write_table(table, tmp_path / "d.parquet")
    assert essentials(tmp_path / "d.parquet") == essentials(table) == essentials(ROWS)


def test_parquet_values_read_as_they_were_typed(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    columns = {
        "input": arrow.array([[("a", 1)]], arrow.map_(arrow.string(), arrow.int8())),
        "target": arrow.array([3.8], arrow.float32()),
        "price": arrow.array([0], arrow.decimal128(18, 8)),
        "__index_level_0__": [5],
    }
    parquet.write_table(arrow.table(columns), tmp_path / "d.parquet")
    assert values(tmp_path / "d.parquet") == [{"input": {"a": 1}, "target": 3.8, "price": "0.00000000"}]


def test_a_partitioned_parquet_table_keeps_the_column_in_its_folder_names(save, tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    rows = [{"input": "a", "target": "007"}, {"input": "b", "target": None}, {"input": "c", "target": "x/y z"}]
    save("d.parquet/_SUCCESS", "")
    for folder, row in zip(["007", "__HIVE_DEFAULT_PARTITION__", "x%2Fy%20z"], rows, strict=True):
        parquet.write_table(arrow.table({"input": [row["input"]]}), save(f"d.parquet/target={folder}/0.parquet", ""))
    assert values(tmp_path / "d.parquet") == rows


@pytest.mark.slow
def test_a_hugging_face_data_set(save, tmp_path):
    pytest.importorskip("datasets")
    save("set/test.jsonl", LINES)
    save("set/train.jsonl", LINES.partition("\n")[0])
    program = """if True:
        from assay.evals.samples import load_samples
        for source in ("hf:./set", "hf:./set:default@train", "hf:./set@tests"):
            print([sample.target for sample in load_samples(source)])"""
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "cache")}
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=offline, capture_output=True, text=True, check=False
    )
    assert done.stdout.splitlines() == ["['no', '007', '1.10']", "['no']"]
    assert "Unknown split 'tests'. Did you mean 'test'?" in done.stderr


@pytest.mark.parametrize(
    ("name", "text", "targets"),
    [
        ("d.yaml", "- target: no\n- target: 1.10\n- target: 007\n- target: 1:30\n", ["no", "1.10", "007", "1:30"]),
        ("d.yaml", "- target: True\n- target: true\n- target: 2026-01-02\n", ["True", "true", "2026-01-02"]),
        ("d.jsonl", '{"target": 1.10}\n{"target": 1e3}\n{"target": NaN, "input": 1}', ["1.10", "1e3", ""]),
        ("d.csv", "input,target\na,NA\nb,null\nc, 7\nd\n", ["NA", "null", " 7", ""]),
        ("d.csv", 'input,target\r\na,"1\r\n2"\r\nb,"1\n2"\r\n', ["1\r\n2", "1\n2"]),
        ("d.csv", 'input, target\na, "1, 2"\n', ["1, 2"]),
        ("d.csv", "input,target\na,café\n".encode("cp1252"), ["café"]),
        ("d.json", '{"input": [{"a": 1}], "target": "one record"}', ["one record"]),
    ],
)
def test_values_are_as_they_were_written(save, name, text, targets):
    assert [as_text(sample.target) for sample in load_samples(save(name, text))] == targets


@pytest.mark.parametrize(
    "text",
    [
        "word,kind\ninput,noun\n",
        "Words\n\nword;kind\ninput;noun\n",
        "Words, by kind\nword\tkind\ninput\tnoun\n",
        "Words,\n,\nword,kind\ninput,noun\n",
    ],
)
def test_a_header_is_found_when_none_of_its_names_is_expected(save, text):
    assert values(save("d.csv", text)) == [{"word": "input", "kind": "noun"}]


def test_plain_rows_for_labels(save):
    [row] = read_rows(save("l.csv", "Labels\nSample ID;Label\nr1;1\n"), ["sample_id", "label"])
    assert (row.field("sample_id"), row.field("label"), row.place[-13:]) == ("r1", "1", "l.csv, line 3")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("d.csv", "input,target\n1,000,2\n", "d.csv, line 2 has more cells than the header"),
        ("d.csv", "input,target,\n1,000,2\n", "line 2 has a cell to the right of the last heading"),
        ("d.csv", 'input,target\n"a\nb",1\n"c,2\nd,3\n', "line 4 is not valid CSV"),
        ("d.csv", "input,target,target\n1,2,3\n", "line 1 has two columns called 'target'"),
        ("d.csv", "input,target\n", "has no rows"),
        ("d.csv", "```csv\ninput,target\na,1\n```\n", "line 4 looks like a footer"),
        ("d.csv", "input,target\na,1\nb,2\nTotal,3\n", "line 4 looks like a footer"),
        ("d.json", '[{"input": 1},\n]', "comma"),
        ("d.jsonl", '// Mine\n{"input": 1}', "line 1 .* no comments"),
        ("d.csv", "", "has no rows"),
        ("d.csv", b"input\n\xc3\xa9\xc3\xa9\n\xe9\n", "line 3 is not readable text"),
        ("d.csv", "input,target\n首都是哪里,北京\n".encode("gbk"), "Save it as UTF-8"),
        ("d.csv", "input,target\nWhat is the capital of Russia?,Москва\n".encode("cp1251"), "Save it as UTF-8"),
        ("d.csv", "input,target\nWczoraj poszedłem do sklepu,żeby kupić chleb\n".encode("cp1250"), "Save it as UTF-8"),
        ("d.yaml", "input: a\n---\ninput: b\n", "line 2: .*expected a single document"),
        ("d.csv", workbook(), "is a workbook"),
        ("d.jsonl", '{"input": 1}\n\n{"input": }\n', "line 3 is not valid JSON"),
        ("d.jsonl", '{"input": 1, "input": 2}\n', "'input' is given twice"),
        ("d.json", '[{"input": 1}, 2]', "record 2 must be a record"),
        ("d.json", '{"train": [{"a": 1}], "test": [{"a": 2}]}', "several lists of records: train, test"),
        ("d.json", '{"input": {"0": "a", "1": "b"}, "target": {"0": 1, "1": 2}}', "by column"),
        ("d.json", '{"input": ["a", "b"], "target": [1, 2]}', "by column"),
        ("d.json", '{"input":{"0":"a","1":"b"}}', "by column"),
        ("d.json", '{"columns":["input","target"],"index":[0],"data":[["a",1]]}', "by column"),
        ("d.csv", r"{\rtf1\ansi input,target}", "is an RTF document"),
        ("d.txt", "%PDF-1.4\n", "is a PDF"),
        ("d.yaml", "- input: a: b\n", "line 1: not valid YAML"),
        ("d.xlsx", "input,target", "not a readable workbook"),
        ("d.xlsx", workbook(A=TABLE, B=TABLE), r"several sheets: A, B. Name one, as in .*d.xlsx#A"),
        ("d.xlsx", workbook(A=[["input"], ["=1+1"]]), "row 2: the formula in A2 has no saved result"),
        ("d.xls", "", "must end in .csv"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_refused(save, name, content, message):
    with pytest.raises(UsageError, match=message):
        load_samples(save(name, content))


@pytest.mark.parametrize("name", ["plain.csv", "list.json", "windows.jsonl", "plain.xlsx"])
@pytest.mark.parametrize("limit", ["ROWS", "DATA_BYTES"])
def test_a_file_past_a_limit_is_refused(save, monkeypatch, name, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(UsageError, match="the limit of"):
        load_samples(save(name, SAVED[name]))


def test_rows_are_counted_not_lines(save, monkeypatch):
    path = save("d.csv", delimited([["input"], ["a\nb\nc\nd"], ["e"]]))
    monkeypatch.setattr(limits, "ROWS", 2)
    assert len(load_samples(path)) == 2
    monkeypatch.setattr(limits, "ROWS", 1)
    with pytest.raises(UsageError, match="more rows"):
        load_samples(save("d.csv", delimited([["input"], *["a"] * 5])))


def test_a_sheet_can_be_named(save):
    path = save("d.xlsx", workbook(First=TABLE, Second=[["input", "target"], [7, True]]))
    assert values(f"{path}#second") == [{"input": "7", "target": "TRUE"}]
    with pytest.raises(UsageError, match="Did you mean 'Second'"):
        load_samples(f"{path}#Secnd")


def test_a_workbooks_cells_are_read_with_their_formats(tmp_path):
    book = openpyxl.Workbook()
    for row in (["input", "target"], [datetime.date(2026, 3, 4), 7]):
        book.active.append(row)
    book.active["B2"].number_format = "000"
    book.save(tmp_path / "d.xlsx")
    assert values(tmp_path / "d.xlsx") == [{"input": "2026-03-04", "target": "007"}]


def test_the_zero_that_xlsxwriter_saves_for_a_formula_is_not_taken_for_its_result():
    with pytest.raises(UsageError, match="the formula in B3 has no saved result"):  # B2 holds a real zero.
        load_samples(Path(__file__).parents[1] / "files/saved/xlsxwriter-formula.xlsx")


def test_a_folder_of_texts(save, tmp_path):
    for name in ("spam/1.txt", "ham/2.md", "README.md", ".DS_Store"):
        save(name, "Hello\r\n")
    assert values(tmp_path) == [
        {"name": "2", "folder": "ham", "input": "Hello\n"},
        {"name": "1", "folder": "spam", "input": "Hello\n"},
    ]


def test_a_folder_with_a_folder_for_each_row(save, tmp_path):
    save("one/input.txt", "Q")
    save("one/target.json", '{"a": 1}')
    assert values(tmp_path) == [{"name": "one", "input": "Q", "target": {"a": 1}}]


def test_a_folder_of_data_files(save, tmp_path):
    save("a.json", json.dumps(ROWS[0]))
    save("b.csv", delimited([TABLE[0], *TABLE[2:]]))
    assert essentials(tmp_path) == essentials(ROWS)
    save("c.md", "Text")
    with pytest.raises(UsageError, match="both data files"):
        load_samples(tmp_path)
