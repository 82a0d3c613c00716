import datetime

import openpyxl
import pytest

from assay.files.cell_formats import shown
from assay.files.workbooks import workbook_table

MOMENT = datetime.datetime.fromisoformat("2026-03-04 15:06:07")


@pytest.mark.parametrize(
    ("value", "cell_format", "text"),
    [
        (7.0, "General", "7"),
        (1200, "General", "1200"),
        (0.1 + 0.2, "General", "0.3"),
        (-0.5, "@", "-0.5"),
        (7, "000", "007"),
        (1.1, "0.00", "1.10"),
        (2.675, "0.00", "2.68"),
        (0, "0", "0"),
        (1.5, "0.0#", "1.5"),
        (0.125, "0.0%", "12.5%"),
        (-1234.5, "#,##0.00", "-1,234.50"),
        (1234.5, '"$"#,##0.00_);[Red]\\("$"#,##0.00\\)', "$1,234.50"),
        (-1234.5, '"$"#,##0.00_);[Red]\\("$"#,##0.00\\)', "($1,234.50)"),
        (3, "#,##0.00\\ [$€-407]", "3.00 €"),
        (1500000, '0.0,,"M"', "1.5M"),
        (12345, "0.00E+00", "1.23E+04"),
        (2.5, "# ?/?", "2 1/2"),
        (123456, "000-0000", "012-3456"),
        (-0.001, "0.00", "0.00"),
        (5551234567, "[<=9999999]###\\-####;\\(###\\)\\ ###\\-####", "(555) 123-4567"),
        (1234, '[>=1000000]0.0,,"M";[>=1000]0.0,"K";0', "1.2K"),
        (-12, '[>=1000000]0.0,,"M";[>=1000]0.0,"K";0', "-12"),
        (datetime.time(0, 1, 46, 272_000), "mm:ss.0", "01:46.3"),
        (MOMENT, "mm-dd-yy", "2026-03-04"),
        (MOMENT, "dd/mm/yyyy", "04/03/2026"),
        (MOMENT, "d-mmm-yy", "4-Mar-26"),
        (MOMENT, "[$-409]dddd\\, mmmm d;@", "Wednesday, March 4"),
        (MOMENT, "yyyy-mm-dd h:mm:ss", "2026-03-04 15:06:07"),
        (MOMENT.time(), "h:mm AM/PM", "3:06 PM"),
        (datetime.timedelta(hours=26, minutes=5), "[h]:mm", "26:05"),
    ],
)
def test_a_cell_reads_as_it_shows(value, cell_format, text):
    assert shown(value, cell_format) == text


def table_of(sheet, path):
    sheet.parent.save(path)
    return [cells for _, cells in workbook_table(path, None, {"input": ()})]


def test_a_merged_cell_counts_in_each_of_its_rows(tmp_path):
    sheet = openpyxl.Workbook().active
    for row in [["My questions"], ["input", "passage"], ["Who?", "A long text."], ["When?"], [], ["Why?"]]:
        sheet.append(row)
    sheet.merge_cells("A1:B1")
    sheet.merge_cells("B3:B5")
    rows = [["input", "passage"], ["Who?", "A long text."], ["When?", "A long text."], ["Why?"]]
    assert table_of(sheet, tmp_path / "d.xlsx") == rows


def test_a_date_from_chinese_excel_is_no_serial_number(tmp_path):
    sheet = openpyxl.Workbook().active
    sheet["A1"], sheet["A2"] = "input", 46095
    sheet["A2"].number_format = "0"
    sheet["A2"]._style.numFmtId = 31
    assert table_of(sheet, tmp_path / "d.xlsx") == [["input"], ["2026-03-14"]]
