import csv
import json

import pytest

from neuroserve import CallError
from tests.support import picture_bytes, run, workbook_bytes

OLD = {"Age_at_diagnosis": 70, "IDH1": "NOT_MUTATED", "PTEN": "MUTATED"}


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("command", "table"),
    [(("classify", "--csv", "all.csv"), "all.csv"), (("segment", "--out", "o"), "o/results.csv")],
)
def test_a_resumed_batch_sends_only_what_is_new_and_lists_all(
    server, picture, tmp_path, command, table
):
    def resume():
        options = ("--resume", "--json", "--server", server.address)
        result = run("neuroserve", *command, "=scans", *options, cwd=tmp_path)
        return result.returncode, list(map(json.loads, result.stdout.splitlines()))

    (scans := tmp_path / "=scans").mkdir()
    for name in "ab":
        (scans / f"{name}.png").write_bytes(picture_bytes(picture))
    (scans / "c.png").write_bytes(b"cut off")
    status, first = resume()
    assert (status, [bool(row["error"]) for row in rows_of(tmp_path / table)]) == (1, [0, 0, 1])
    (journal,) = tmp_path.rglob("*.journal")
    journal.write_bytes(journal.read_bytes() + b'\n{"format_version": 1, "pla')  # as a crash does
    for name in "bc":
        (scans / f"{name}.png").write_bytes(picture_bytes(picture[:, ::-1].copy()))
    status, second = resume()
    # An answer that the server gave again has other timings.
    assert (status, [a == b for a, b in zip(first, second, strict=True)]) == (0, [1, 0, 0])
    rows = rows_of(tmp_path / table)
    assert [row["input"] for row in rows] == [f"'=scans/{name}.png" for name in "abc"]
    assert [row["label"] for row in rows] == [record["label"] for record in second]


def test_the_csv_never_replaces_another_file(server, tmp_path):
    (table := tmp_path / "patients.csv").write_text("IDH1,Race\n1,white\n")
    result = run("neuroserve", "classify", table, "--csv", table, "--server", server.address)
    assert (result.returncode, table.read_text()) == (1, "IDH1,Race\n1,white\n")
    assert "no table of results" in result.stderr


def test_a_table_of_patients_gets_a_row_for_each(server, tmp_path):
    rows = [["Case_ID", *OLD], ["a", *OLD.values()], ["b", "30 years 2 days", "mutated", "--"]]
    (tmp_path / "t.xlsx").write_bytes(workbook_bytes(rows))
    run(
        "neuroserve",
        "classify",
        "t.xlsx",
        "--csv",
        "r.csv",
        "--server",
        server.address,
        cwd=tmp_path,
    )
    old, young = rows_of(tmp_path / "r.csv")
    assert [(r["patient"], r["label"]) for r in (old, young)] == [("a", "GBM"), ("b", "LGG")]
    assert float(old["risk"]) > 0.8 > 0.2 > float(young["risk"])
    assert young["drivers"].startswith("IDH1 = mutated (+")
    assert "PTEN" in young["gaps"]


def test_an_unknown_category_and_a_missing_column_are_named_and_count_as_gaps(client):
    answer = client.classify([OLD | {"Race": "martian"}, OLD | {"Race": None}])
    strange, blank = answer.records
    assert strange.warnings == ['Race: "martian" is an unknown category, and counts as a gap.']
    assert (strange.risk, blank.warnings) == (blank.risk, [])
    assert "The column TP53 is missing, and counts as a gap." in answer.info.warnings


def test_a_record_without_a_usable_value_gets_no_class(client):
    assert client.classify({"IDH1": "?"}).records[0].label == "uncertain"
    with pytest.raises(CallError, match=r"none of the columns .* IDH1"):
        client.classify({"height": 180})
