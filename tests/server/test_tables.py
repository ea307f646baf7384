import gzip
import io

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuroserve_server.errors import InputError, TooLargeError
from neuroserve_server.formats.tables.columns import read_columns
from neuroserve_server.formats.tables.delimited import new_delimited, read_delimited
from neuroserve_server.formats.tables.table import read_table
from tests.support import workbook_bytes

CLEAN = "site,dose,count\na,1.5,3\nb,,4\na,1234.25,NA\n?,0,1500\n"
ROWS = [["site", "dose", "count"], ["a", 1.5, 3], ["b", None, 4], ["a", 1234.25], ["?", 0, 1500]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", ", "),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234", "1.234").replace("1500", "1.500"),
    "thousands spaces": GERMAN.replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.25", '"1,234.25"').replace("1500", '"1,500"'),
    "stray separators": GERMAN.replace("\n", ";;,,\n") + ";;;;,,\n",
    "title": "Doses of 2024\n\n" + CLEAN,
    "padded title": "Doses,,\nExported,2024-05-01,\n,,\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("\nb", "\n\n,,\n  \nb") + "\n,,\n",
    "units": CLEAN.replace("count\n", "count\n,mg,cells\n"),
    "total": CLEAN + "Total,1235.75,1507\nSource: the ward\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "xlsx": workbook_bytes(ROWS),
    "xlsx with text numbers": workbook_bytes([ROWS[0], ["a", "1,5", 3], *ROWS[2:]]),
    "xlsx with a title": workbook_bytes([["Doses"], [], *ROWS]),
}


def columns_of(text, *missing, decimal_mark="", **options):
    content = text.encode() if isinstance(text, str) else text
    return read_columns(read_table(content, **options), missing, decimal_mark)


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it_reads_like_a_clean_one(form):
    site, dose, count = columns_of(SAVED[form])
    assert (site.name, dose.name, count.name) == ("site", "dose", "count")
    assert site.labels == ["a", "b", "a", None]
    assert not site.is_numeric
    np.testing.assert_array_equal(dose.numbers, [1.5, np.nan, 1234.25, 0])
    np.testing.assert_array_equal(count.numbers, [3, 4, np.nan, 1500])
    assert count.missing.tolist() == [False, False, True, False]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("1,2\n3,4\n", "--no-header"),
        ("a,b\n1,2\n3,4,5\n6,7\n8,9\n1,1\n", "line 3"),
        ('a,b\n1,2\n3,"4\n5,6\n', "Line 3"),
        ("a;b\nx;1,234\ny;2,500\n", "column 2 on line 2"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (b"PK\x03\x04 and no more", "damaged"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        columns_of(content)


def test_the_caller_settles_what_is_doubtful():
    assert columns_of("a;b\nx;1,234\n", decimal_mark=",")[1].numbers[0] == 1.234
    assert columns_of("a;b\nx;1,234\n", decimal_mark=".")[1].numbers[0] == 1234
    assert columns_of("1,2\n3,4\n", header=False)[1].numbers.tolist() == [2, 4]
    assert columns_of("1,2\n3,4\n", header=True)[1].name == "2"


def test_a_number_stored_in_a_workbook_is_never_read_as_thousands():
    text, stored = columns_of(workbook_bytes([["a", "b"], ["1,5", 1.234], [5.676, 2], ["2,5", 3]]))
    assert (text.numbers.tolist(), stored.numbers[0]) == ([1.5, 5.676, 2.5], 1.234)


def test_notes_and_hidden_sheets_are_passed_over_unless_named():
    book, saved = openpyxl.Workbook(), io.BytesIO()
    sheets = {"Sheet": [["Read me"], ["Exported"]], "Old": [["x", "y"], [1, 2]], "Data": ROWS}
    for title, rows in sheets.items():
        sheet = book[title] if title in book else book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book["Old"].sheet_state = "hidden"
    book.save(saved)
    table = read_table(saved.getvalue())
    assert table.names == tuple(ROWS[0])
    assert table.warnings == ("Sheet 3 of the workbook's 3 was read.",)
    assert read_table(saved.getvalue(), sheet="Old").names == ("x", "y")
    assert read_table(saved.getvalue(), sheet="Sheet").names == ("Read me",)


def test_labels_that_look_the_same_are_one():
    (arm, _) = columns_of("arm,n\nArm A,1\nArm\xa0A,2\nArm  A,3\nArm \uff21,4\n")
    assert arm.labels == ["Arm A"] * 4


def test_a_formula_is_never_replaced():
    table = read_table(workbook_bytes([["a", "b"], [1, "=NA()"]]))
    with pytest.raises(InputError, match="cell B2"):
        table.source.replaced({1: {1: 2.0}})


def test_a_marker_matches_its_number_in_any_spelling_and_zero_is_a_value():
    column = columns_of("a;b\n-200;x\n-200,0;x\n0;x\nnone;x\n2,5;x\n<1;x\n", "-200", "none")[0]
    assert column.missing.tolist() == [True, True, False, True, False, False]
    assert column.strays.tolist() == [5]


def test_an_empty_line_of_a_single_column_is_a_gap():
    (column,) = columns_of("dose\n1,5\n\n2\n")
    np.testing.assert_array_equal(column.numbers, [1.5, np.nan, 2])


@pytest.mark.parametrize("form", ["clean", "gzip", "xlsx"])
def test_a_table_past_the_limit_is_refused(form):
    with pytest.raises(TooLargeError):
        columns_of(SAVED[form], max_cells=10)


@given(st.lists(st.lists(st.text('ab ,;"\n\xe9'), min_size=3, max_size=3), min_size=1), st.data())
def test_replacing_a_cell_changes_no_other(records, data):
    source = read_delimited(new_delimited([["x", "y", "z"], *records]), 10**6)
    row, field = data.draw(st.integers(1, len(records))), data.draw(st.integers(0, 2))
    expected = [list(record) for record in source.records]
    expected[row][field] = 'new, "text"'
    assert read_delimited(source.replaced({row: {field: 'new, "text"'}}), 10**6).records == expected


def test_bytes_of_another_encoding_come_back_as_they_were():
    table = read_table('"t °C";b\r\n"é";\r\n'.encode("cp1252"))
    assert table.source.replaced({1: {1: "2"}}) == '"t °C";b\r\n"é";2\r\n'.encode("cp1252")


def test_a_workbook_keeps_its_formulas_and_takes_text_as_text():
    table = read_table(workbook_bytes([["a", "b", "c"], [None, "=1+2"], [1, 2, 3]]))
    assert not read_columns(table)[1].missing.any()
    filled = table.source.replaced({1: {0: 0.1 + 0.2, 2: "=A1"}})
    row = openpyxl.load_workbook(io.BytesIO(filled)).active[2]
    assert [(c.value, c.data_type) for c in row] == [(0.1 + 0.2, "n"), ("=1+2", "f"), ("=A1", "s")]


def test_damage_in_a_part_that_only_writing_opens_is_the_files_fault():
    content = workbook_bytes([["a", "b"], [1, None], [2, 3]])
    table = read_table(content.replace(b"docProps/app.xml", b"docProps/xxx.xml", 1))
    with pytest.raises(InputError, match="damaged"):
        table.source.replaced({1: {1: 2.0}})


def test_the_public_tables_read_as_they_are(data):
    air = columns_of((data("series") / "AirQualityUCI.csv").read_bytes(), "-200")
    assert (len(air), len(air[0].codes), air[-1].name) == (15, 9357, "AH")
    assert (air[2].numbers[0], air[2].missing.sum()) == (2.6, 1683)
    raw = columns_of((data("tables") / "glioma/TCGA_GBM_LGG_Mutations_all.csv").read_bytes())
    assert (raw[0].name, set(raw[3].labels)) == ("Grade", {"Male", "Female", None})
    assert len(columns_of((data("tables") / "leukaemia/golub.csv.gz").read_bytes())) == 7130
