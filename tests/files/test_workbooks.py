import datetime

import pytest

from assay.files.workbooks import shown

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
