import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from assay.views.layout import fitted_table, wrapped


def table(rows, figures, width):
    return [line for line, _ in fitted_table(rows, figures, width)]


def test_a_table_that_fits_has_a_line_for_each_row():
    assert table([["name", "n"], ["地图", "10"], ["maps", "7"]], [False, True], 80) == [
        "name   n",
        "地图  10",
        "maps   7",
    ]


def test_text_and_headings_wrap_while_ids_and_figures_stay_whole():
    rows = [["run", "95% interval of the mean", "what"], ["1a2b3c4d", "1% to 9%", "a long label for this one run"]]
    assert table(rows, [False, True, False], 36) == [
        "               95%",
        "          interval",
        "            of the",
        "run           mean  what",
        "1a2b3c4d  1% to 9%  a long label for",
        "                    this one run",
    ]


def test_the_rest_of_a_wrapped_name_is_indented():
    rows = [["cell", "n"], ["the small model / examples.md", "12"]]
    assert table(rows, [False, True], 21)[1:] == ["the small model /  12", "  examples.md"]


def test_columns_that_do_not_fit_go_on_below_beside_the_names_that_tell_rows_apart():
    rows = [["scorer", "who", "first", "second"], ["f1", "a", "1 to 2", "3 to 4"], ["f1", "b", "5 to 6", "7 to 8"]]
    assert table(rows, [False, False, True, True], 20) == [
        "scorer  who   first",
        "f1      a    1 to 2",
        "f1      b    5 to 6",
        "",
        "scorer  who  second",
        "f1      a    3 to 4",
        "f1      b    7 to 8",
    ]


def test_a_long_name_is_broken_so_that_the_verdict_stays_beside_it():
    header = ["scorer", "candidate", "rows", "difference", "95% interval", "verdict"]
    row = ["exact", "lab/small-model@temperature=0.0:examples", "100", "+61.0", "+49.2 to +70.6", "undecided"]
    assert table([header, row], [False, False, True, True, True, False], 80)[1:] == [
        "exact   lab/small-model               100       +61.0  +49.2 to +70.6  undecided",
        "        @temperature=0.0:examples",
    ]


cells = st.text("ab:地图 ", max_size=120).map(lambda text: " ".join(text.split()))


@given(st.lists(st.tuples(cells, cells, st.booleans()), min_size=1, max_size=10))
def test_any_table_fits_and_loses_no_character(columns):
    *rows, figures = zip(*columns, strict=True)
    lines = table(rows, figures, 80)
    assert max(map(cell_len, lines)) <= 80
    assert all("".join(lines).count(letter) >= "".join(rows[0] + rows[1]).count(letter) for letter in "ab:地图")


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("[note] one two three four five", ["[note] one two three", "       four five"]),
        ("To run it: assay eval run my-long-name", ["To run it:", "assay eval run my-long-name"]),
        ("  assay eval run my-long-name", ["  assay eval run my-long-name"]),
        ("Now see `assay versus status` too", ["Now see", "`assay versus status`", "too"]),
    ],
)
def test_prose_wraps_but_a_command_does_not(text, lines):
    assert wrapped(text, 20).splitlines() == lines
