"""A value in Parquet or a data frame reads as its writer shows it, or is refused with its column and the cause."""

import datetime
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from assay import UsageError
from assay.evals.data.sources import read_rows

SAVED = Path(__file__).with_name("saved")
UUID = "550e8400-e29b-41d4-a716-446655440000"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "d.parquet"


def values(source):
    return [row.values for row in read_rows(source)]


def from_duckdb(path, expression):
    duckdb.sql(f"SELECT {expression} AS v").write_parquet(str(path))
    return values(path)[0]["v"]


@pytest.mark.parametrize("span", ["0 seconds", "1 day", "14 months 1200 days", "1 month 100 hours", "70.25 seconds"])
def test_an_interval_reads_as_duckdb_shows_it(path, span):
    [(shown,)] = duckdb.sql(f"SELECT INTERVAL '{span}'::TEXT").fetchall()
    assert from_duckdb(path, f"INTERVAL '{span}'") == shown


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("{'a': [INTERVAL 2 DAY, NULL], 'b': MAP {1: 0.1::FLOAT}}", {"a": ["2 days", None], "b": {"1": 0.1}}),
        ("[0.1, 0.2]::FLOAT[2]", [0.1, 0.2]),
        (f"[UUID '{UUID}']", [UUID]),
        ("""'{"a":1.10}'::JSON""", '{"a":1.10}'),
        ("1.10::DECIMAL(5, 2)", "1.10"),
        ("'a'::ENUM('b', 'a')", "a"),
        ("'plain'::BLOB", "plain"),
        ("TIMESTAMP_NS '2024-01-02 03:04:05.123456789'", "2024-01-02T03:04:05.123456789"),
        ("TIMETZ '12:00:00+02'", "10:00:00+00:00"),
        ("{'a': TIME '00:00', 'b': [TIMETZ '00:00:00+00']}", {"a": "00:00:00", "b": ["00:00:00+00:00"]}),
    ],
)
def test_duckdbs_types(path, expression, value):
    assert from_duckdb(path, expression) == value


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("'infinity'::DATE", "column 'v' .* out of range"),
        (r"'\x00\x01'::BLOB", "field 'v': It holds binary data"),
        ("{'a': 1}::VARIANT", "field 'v': It holds binary data"),
    ],
)
def test_what_duckdb_writes_and_cannot_be_read_is_refused(path, expression, message):
    with pytest.raises(UsageError, match=message):
        from_duckdb(path, expression)


@pytest.mark.parametrize(
    ("column", "value"),
    [
        (pd.PeriodIndex(["2024-01", None], freq="M"), "2024-01"),
        (pd.PeriodIndex(["2024Q1", None], freq="Q"), "2024Q1"),
        (pd.IntervalIndex.from_tuples([(0, 1.5), None], closed="left"), "[0.0, 1.5)"),
        (pd.Categorical(["b", None], ["a", "b"]), "b"),
        (pd.to_timedelta(["26h", None]), "1 day, 2:00:00"),
        (pd.to_datetime(["2024-01-02 03:04", None]).tz_localize("Asia/Tokyo"), "2024-01-02T03:04:00+09:00"),
        (pd.array([2**60 + 1, None], "Int64"), 2**60 + 1),
        (np.array([0.1, np.nan], "float32"), 0.1),
        ([np.array([0.1], "float32"), None], [0.1]),
        ([Decimal("1.10"), None], "1.10"),
    ],
)
def test_pandas_types_read_alike_from_the_frame_and_from_its_file(path, column, value):
    (frame := pd.DataFrame({"input": ["a", "b"], "v": column})).to_parquet(path)
    assert values(path) == values(frame) == [{"input": "a", "v": value}, {"input": "b", "v": None}]


@pytest.mark.slow
def test_a_period_in_a_process_where_pandas_has_not_registered_its_types(path):
    pd.DataFrame({"v": pd.PeriodIndex(["2024-01"], freq="M")}).to_parquet(path)
    program = f"from assay.evals.data.sources import read_rows; print(next(read_rows({str(path)!r})).values)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "{'v': '2024-01'}\n"


@pytest.mark.parametrize(
    ("index", "fields"),
    [
        (pd.RangeIndex(5, 9, 2, name="id"), [{"id": 5}, {"id": 7}]),
        (pd.Index(["x", "y"], name="id"), [{"id": "x"}, {"id": "y"}]),
        (pd.MultiIndex.from_tuples([(1, 2), (3, 4)]), [{}, {}]),
    ],
)
def test_an_index_is_a_field_if_it_has_a_name(path, index, fields):
    (frame := pd.DataFrame({"input": ["a", "a"]}, index)).to_parquet(path)
    assert values(path) == values(frame) == [{"input": "a", **own} for own in fields]


def test_polars_types_read_alike_from_the_frame_and_from_its_file(path):
    kinds = {"kind": pl.Enum(["b", "a"]), "share": pl.Float32, "took": pl.Duration, "parts": pl.List(pl.Categorical)}
    (frame := pl.DataFrame([("a", 0.1, datetime.timedelta(hours=26), ["x"])], kinds, orient="row")).write_parquet(path)
    assert values(path) == values(frame) == [{"kind": "a", "share": 0.1, "took": "1 day, 2:00:00", "parts": ["x"]}]


def test_sparks_last_day_does_not_wrap_around_and_its_intervals_are_refused():
    assert values(SAVED / "spark-timestamp.parquet") == [{"input": "q", "v": "9999-12-31T00:00:00"}]
    with pytest.raises(UsageError, match=r"column 'v' .* Spark's type 'interval day'"):
        values(SAVED / "spark-interval.parquet")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ([[1], [2]], "two columns called 'v'"),
        ([pa.array([[("a", 1), ("a", 2)]], pa.map_(pa.string(), pa.int8()))], "column 'v' .* duplicate key"),
        ([pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((1, 2, 2)))], "column 'v' .* arrow.fixed_shape_tensor"),
    ],
)
def test_what_would_lose_values_or_their_shape_is_refused(path, columns, message):
    pq.write_table(pa.table(columns, names=["v"] * len(columns)), path)
    with pytest.raises(UsageError, match=message):
        values(path)


def test_numpys_times_are_not_counts_of_nanoseconds():
    row = {"at": np.array(["2024-01-02T03:04:05"], "datetime64[ns]"), "day": np.datetime64("2024-01-02")}
    assert values([row]) == [{"at": ["2024-01-02T03:04:05.000000000"], "day": "2024-01-02"}]


def test_a_time_that_older_arrow_marked_as_utc_has_no_zone(path):
    pq.write_table(pa.table({"v": [datetime.time(3)]}), path, write_time_adjusted_to_utc=True)
    assert values(path) == [{"v": "03:00:00"}]


@pytest.mark.parametrize(("kind", "value"), [(pl.Int128, 2**100), (pl.UInt128, 5), (pl.List(pl.Int128), [3])])
def test_a_column_of_128_bit_integers_is_named(path, kind, value):
    pl.DataFrame({"input": ["a"], "v": pl.Series([value], dtype=kind)}).write_parquet(path)
    with pytest.raises(UsageError, match=r"column 'v' .* 128-bit integers"):
        values(path)


@pytest.mark.slow
def test_an_arrow_table_needs_no_pandas():
    program = (
        "import sys, pyarrow; from assay.evals.data.sources import read_rows; "
        "table = pyarrow.table({'v': ['a']}); sys.modules['pandas'] = None; print(next(read_rows(table)).values)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "{'v': 'a'}\n"
