import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.formats.tables import attribute_text, normalise_split, read_table
from workbench.messages import UserError
from workbench.tables.table import Table

CLEAN = [{"case": "007", "grade": "2"}, {"case": "b", "grade": ""}]


@pytest.mark.parametrize(
    "text",
    [
        "case,grade\n007,2\nb,\n",
        "\ufeffCASE;grade\r\n007;2\r\nb\r\n",
        "Scores, second try\n\n Case \tgrade\n007\t 2\n\t\nb\t\n",
        "sep=|\ncase||grade\n007||2\nb||\n",
        ',case,grade\n0, "007",2\n,case,grade\n1,b,\n',
    ],
)
def test_untidy_text_reads_like_clean_text(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert read_table(tmp_path / "t.csv", ["case"]).to_dict("records") == CLEAN


def test_workbook_and_parquet_read_like_text(tmp_path):
    frame = pd.DataFrame({"Case": ["007", "b"], "grade": [2.0, None]})
    frame.to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"about": ["nothing"]}).to_excel(book, sheet_name="Cover")
        frame.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
    assert read_table(tmp_path / "t.parquet", ["case"]).to_dict("records") == CLEAN
    table = read_table(tmp_path / "t.xlsx", ["case"])
    assert table.to_dict("records") == CLEAN
    assert list(table.index) == [4, 5]


def test_two_fitting_sheets_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        for name in "Train", "Test":
            pd.DataFrame({"case": [name]}).to_excel(book, sheet_name=name, index=False)
    assert list(read_table(tmp_path / "t.xlsx", ["case"], "test")["case"]) == ["Test"]
    with pytest.raises(UserError, match="Train, Test"):
        read_table(tmp_path / "t.xlsx", ["case"])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", b"name,x\na,1\n", "found name, x"),
        ("t.csv", b"case,x\n", "no rows"),
        ("t.csv", b"", "found nothing"),
        ("t.csv", b"case,x,X\na,1,2\n", "repeats"),
        ("t.csv", b"case,x\na,1\nb,0,5\n", "line 3: '5'"),
        ("t.csv", b'case,x\na,"1\nb,2\n', "quote"),
        ("t.csv", b"case\nZo\xeb\n", "UTF-8"),
        ("t.xlsx", b"case\na\n", "workbook"),
        ("t.parquet", b"case\na\n", "Parquet"),
    ],
)
def test_refusals_name_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=cause):
        read_table(tmp_path / name, ["case"])


@given(st.lists(st.text("'=+-@,;\"a1|", min_size=1), min_size=1))
def test_our_own_csv_reads_back(tmp_path_factory, cases):
    path = tmp_path_factory.getbasetemp() / "own.csv"
    path.write_text(Table(pd.DataFrame({"case": cases, "n": 1})).to_csv())
    assert list(read_table(path, ["case"])["case"]) == cases


def test_attributes_become_text():
    frame = pd.DataFrame({"Subject": [3.0, "NA"], "FLAGGED": [True, "FALSE"], "Site": ["", "NA"]})
    assert attribute_text(frame).to_dict("list") == {
        "subject": ["3", "NA"],
        "flagged": ["true", "false"],
        "Site": [None, "NA"],
    }


def test_an_accent_composed_two_ways_is_one_subject():
    assert (
        attribute_text(pd.DataFrame({"subject": ["Zo\u00eb", "Zoe\u0308"]})).nunique().item() == 1
    )


def test_splits():
    assert [normalise_split(s) for s in ("Training", "valid ", "TEST")] == ["train", "val", "test"]
    with pytest.raises(UserError, match="holdout"):
        normalise_split("holdout")
