import asyncio
import csv
import io

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neuroserve import AsyncClient, CallError, impute_array, impute_output
from tests.impute.gaps import METHODS, cells, hidden, sensors
from tests.support import workbook_bytes

GAPS = ("", "NA", "NaN", "?", "--", "-200")
KINDS = {
    "whole": st.integers(-50, 50).map(str),
    "code": st.sampled_from(["2", "4"]),
    "number": st.floats(-1e6, 1e6).map(lambda value: f"{value:.2f}").filter("-200.00".__ne__),
    "spelled": st.sampled_from(["1.50", "+2.5", "3e1", "0", " 7.25"]),
    "label": st.sampled_from(["yes", "no, never", 'said "maybe"', "é"]),
    "empty": st.just(""),
}


@st.composite
def tables(draw):
    kinds = draw(st.lists(st.sampled_from(sorted(KINDS)), min_size=1, max_size=4))
    row = st.tuples(*(KINDS[kind] | KINDS[kind] | st.sampled_from(GAPS) for kind in kinds))
    rows = [[f"id-{n}", *row] for n, row in enumerate(draw(st.lists(row, min_size=1, max_size=30)))]
    return kinds, [["id", *(f"{kind} {n}" for n, kind in enumerate(kinds))], *rows]


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue().encode()


@settings(max_examples=150)
@given(tables(), st.sampled_from(METHODS), st.booleans(), st.sampled_from(",;\t"))
def test_only_gaps_change_and_each_gets_a_value_it_could_hold(
    client, table, method, time_series, separator
):
    kinds, rows = table
    content = written(rows, delimiter=separator)
    answer = client.impute(content, method=method, time_series=time_series, missing=-200)
    filled, mask = cells(answer, separator), impute_array(answer, "mask")
    assert filled[0] == rows[0]
    before, after = np.array(rows[1:]), np.array(filled[1:])
    assert ((before != after) == mask).all()
    assert [part.filled for part in answer.parts] == mask.sum(axis=0).tolist()
    for at, kind in enumerate(kinds, 1):
        is_gap = np.isin(before[:, at], GAPS)
        known, new = set(before[~is_gap, at]), after[mask[:, at] == 1, at]
        if answer.parts[at].role == "text":
            assert kind == "label"
            assert len(known) > (~is_gap).sum() / 2
        else:
            assert (mask[:, at] == (is_gap & bool(known))).all()
        assert not np.isin(new, GAPS).any()
        if kind == "label" or (kind == "code" and (~is_gap).sum() >= 6):
            assert set(new) <= known
        elif kind == "whole":
            assert all(min(map(int, known)) <= int(cell) <= max(map(int, known)) for cell in new)
        else:
            assert np.isfinite(new.astype(float)).all()


@given(
    st.sampled_from(["\n", "\r\n"]), st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]), tables()
)
def test_a_line_without_a_gap_comes_back_byte_for_byte(client, end, quoting, table):
    content = b"\xef\xbb\xbf" + written(table[1], lineterminator=end, quoting=quoting)
    answer = client.impute(content)
    changed = [False, *impute_array(answer, "mask").any(axis=1)]
    lines = zip(
        content.splitlines(True), impute_output(answer).content.splitlines(True), strict=True
    )
    assert [old != new for old, new in lines] == changed


@given(
    st.integers(0, 999),
    st.sampled_from([np.float64, np.float32]),
    st.sampled_from([1e-30, 1, 1e30]),
)
@settings(max_examples=10)
def test_an_array_keeps_its_known_values_at_any_scale(client, seed, dtype, scale):
    truth = (sensors(60, seed) * scale).astype(dtype)
    holed = hidden(truth, seed=seed)
    filled = impute_array(client.impute(holed, time_series=True))
    assert filled.dtype == dtype
    assert (filled == truth)[~np.isnan(holed)].all()
    np.testing.assert_allclose(filled, truth, rtol=0.25)


def test_a_file_as_people_save_it_gets_the_values_of_a_clean_one(client):
    values = hidden(sensors(80).round(2))
    rows = [list("abcde"), *([None if np.isnan(v) else v for v in row] for row in values.tolist())]
    clean = np.array(cells(client.impute(written(rows)))[1:], float)
    german = b"\xef\xbb\xbfMessung\r\n\r\n" + written(rows, delimiter=";").replace(b".", b",")
    found = cells(client.impute(german + b";;;;\r\n"), ";")[3:-1]
    assert not any("." in cell for row in found for cell in row)
    assert (np.char.replace(found, ",", ".").astype(float) == clean).all()
    book = impute_output(client.impute(workbook_bytes([["Title"], *rows]))).content
    assert (
        list(map(list, openpyxl.load_workbook(io.BytesIO(book)).active.values))[2:]
        == clean.tolist()
    )


def test_an_empty_column_stays_empty_with_a_warning_and_zero_is_a_value(client):
    table = b"a,b\n0,\n0,\n,NA\n0,\n7,\n"
    answer = client.impute(table)
    assert impute_output(answer).content == table.replace(b",NA", b"0,NA")
    assert "These columns are empty, and stay so: b." in answer.info.warnings
    assert [row[0] for row in cells(client.impute(table, missing=0))[1:]] == ["7"] * 5


@pytest.mark.parametrize(
    ("column", "warning", "cure"),
    [
        ("x N/A x x N/A", "N/A in a", {"missing": "N/A"}),
        ("1 -999 2 -999 3", "-999 in a", {"missing": -999}),
        ("1 n/a 2 3 4", "a (line 3)", {"missing": "n/a"}),
        ("x X. x x x", "differ only in case", {"exclude": "a"}),
        ("9:00 9:10 9:20 9:30 9:40", "Without --time-series", {"time_series": True}),
    ],
)
def test_a_likely_oversight_gets_a_warning_until_it_is_cured(client, column, warning, cure):
    content = written(zip(["a", *column.split()], ["b", 1, 2, "", 4, 5], strict=True))
    assert warning in " ".join(client.impute(content).info.warnings)
    assert not client.impute(content, **cure).info.warnings


def test_a_filled_value_is_never_a_marker(client):
    answer = client.impute(b"a,b\n-1,x\n0,x\n1,x\n", missing=0, method="linear")
    assert cells(answer)[2][0] in ("-1", "1")


def test_a_category_follows_the_other_columns(client):
    rows = [[("low", "mid", "high")[n % 3], n % 3 * 10 + n / 100] for n in range(60)]
    holed = [["" if n % 7 == 3 else label, size] for n, (label, size) in enumerate(rows)]
    answer = client.impute(written([["grade", "size"], *holed]))
    assert [row[0] for row in cells(answer)[1:]] == [row[0] for row in rows]


@pytest.mark.parametrize(
    "stamps",
    [
        ("0", "1", "4"),
        ("2024-02-28", "2024-02-29", "2024-03-03"),
        ("28/02/2024", "29/02/2024", "03/03/2024"),
        ("2/28/2024 1:00 PM", "2/29/2024 1:00 PM", "3/3/2024 1:00 PM"),
        ("28 Feb 2024", "29 Feb 2024", "3 Mar 2024"),
        ("2024-03-31T00:00+01:00", "2024-03-31T01:00+01:00", "2024-03-31T05:00+02:00"),
        ("9:00", "10:00", "13:00"),
    ],
)
def test_uneven_times_in_any_order_place_the_line(client, stamps):
    table = "time,x\n{2},4.5\n{0},0.5\n{1},\n".format(*stamps)
    assert cells(client.impute(table.encode(), method="linear"))[3] == [stamps[1], "1.5"]


@pytest.mark.parametrize(
    ("name", "filled"), [("elapsed_time", "1.5"), ("Visit", "1.5"), ("n", "2.5")]
)
def test_a_rising_column_gives_the_time_if_its_name_says_so(client, name, filled):
    table = f"reaction_time,{name},x\n7,0,0.5\n3,1,\n5,4,4.5\n"
    answer = client.impute(table.encode(), method="linear")
    assert cells(answer)[2][2] == filled
    assert ("evenly spaced" in " ".join(answer.info.warnings)) == (name == "n")


def test_cells_set_apart_by_spaces_get_a_warning(client):
    assert "one column" in client.impute(b"a b\n1 2\n3 NA\n5 6\n").info.warnings[0]


def test_a_date_and_a_time_of_day_add_up(client):
    table = b"d;h;x\n30/03/2004;23.00.00;0,5\n31/03/2004;00.00.00;\n31/03/2004;03.00.00;4,5\n"
    assert cells(client.impute(table, method="linear"), ";")[2][2] == "1,5"


def test_an_empty_row_is_a_time_step_only_where_no_column_gives_the_time(client):
    answer = client.impute(b"a,b\n1.5,1\n,\n2.5,3\n", method="linear")
    assert cells(answer)[2] == ["2", "2"]
    assert "missing time step" in answer.info.warnings[1]
    assert cells(client.impute(b"day,b\n1,1\n,\n2,3\n", method="linear"))[2] == ["", ""]


@pytest.mark.parametrize("method", ["auto", "linear", "flk-nn", "knn"])
def test_groups_keep_subjects_apart(client, method):
    rows = [
        [who, t, level + t / 7, level - t / 3]
        for t in range(20)
        for who, level in (("a", 0), ("b", 900))
    ]
    rows[-2][2] = rows[3][2] = ""
    content = written([["who", "minute", "x", "y"], *rows])
    filled = cells(client.impute(content, method=method, time_series=True, group="who"))[1:]
    assert float(filled[-2][2]) < 5
    assert float(filled[3][2]) > 400
    with pytest.raises(CallError, match=r"repeated, on line 2 and line 3.*--group"):
        client.impute(content, method=method, time_series=True)


def test_stacked_subjects_without_a_header_are_refused_until_grouped(client):
    content = written([[who, t, t * who if t != 4 else ""] for who in (1, 2) for t in range(9)])
    with pytest.raises(CallError, match="--group"):
        client.impute(content, time_series=True, header=False)
    filled = cells(client.impute(content, method="linear", header=False, group=[1]))
    assert (filled[4][2], filled[13][2]) == ("4", "8")


def test_an_excluded_column_is_neither_filled_nor_used(client):
    values = hidden(sensors(100))
    leaky = np.column_stack([values, hidden(sensors(100)[:, 0], seed=5)])
    filled = impute_array(client.impute(leaky, exclude=[6]))
    np.testing.assert_array_equal(filled[:, 5], leaky[:, 5])
    np.testing.assert_array_equal(filled[:, :5], impute_array(client.impute(values)))


def test_text_written_to_a_workbook_stays_text(client):
    table = b"code,note,x\n007,=1+1,1.5\n008,=1+1,\n009,,2.5\n010,=1+1,3\n"
    book = impute_output(client.impute(table, format="xlsx")).content
    sheet = openpyxl.load_workbook(io.BytesIO(book)).active
    assert [(c.value, c.data_type) for c in sheet[4]] == [("009", "s"), ("=1+1", "s"), (2.5, "n")]
    assert sheet["C3"].data_type == "n"
    assert cells(client.impute(book, format="csv"))[3] == ["009", "'=1+1", "2.5"]


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (b"a,b\n1,\n", {"method": "magic"}, "no such method"),
        (b"a,b\n1,\n", {"exclude": "c"}, "no column"),
        (b"a,b\n1,\n", {"slices": [1]}, "does not apply to a table"),
        (b"who,b\n,1\nx,\n", {"group": "who"}, "subject in column 1 is missing on line 2"),
        (b"day,b\n,1\n2,\n3,1\n", {"time_series": True}, "time is missing on line 2"),
        (b"d,b\n01/02/2024,1\n02/01/2024,\n03/01/2024,2\n", {"time": "d"}, "day or the month"),
        (b"d,b\n2024-01-01,1\nSECRET,\n", {"time": "d"}, "line 3"),
        (b"day,hour,b\n1,1,1\n1,2,\n", {"time_series": True}, "--time"),
        (b"\x89PNG\r\n\x1a\n", {}, "picture"),
        (b"", {}, "empty"),
    ],
)
def test_bad_input_is_refused_with_its_cause(client, content, options, cause):
    with pytest.raises(CallError, match=cause) as refusal:
        client.impute(content, **options)
    assert refusal.value.code.name == "INVALID_ARGUMENT"
    assert "SECRET" not in refusal.value.message


def test_streamed_and_asyncio_calls_give_the_same_answer_and_are_counted(server, client):
    holed, stages = hidden(sensors(100)), []
    counted = server.metric("neuroserve_calls_total", rpc="ImputeVolume", status="OK")
    whole = client.impute(holed)

    async def both():
        async with AsyncClient(server.address) as other:
            return [await other.impute(holed, stream=stream) for stream in (False, True)]

    for answer in (client.impute(holed, stream=True, on_stage=stages.append), *asyncio.run(both())):
        assert (answer.outputs, answer.parts) == (whole.outputs, whole.parts)
    assert "infer" in stages
    assert server.metric("neuroserve_calls_total", rpc="ImputeVolume", status="OK") == counted + 2
