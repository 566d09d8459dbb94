import pytest
from support import cli, write_arm

from workbench.messages import UserError
from workbench.store.store import Store


@pytest.fixture
def joined(tmp_path):
    columns = {"case": list("abca"), "split": ["test"] * 3 + ["val"], "site": "old"}
    write_arm(tmp_path / "store", "x", [[0.1, 0.2, 0.6, 0.4]], **columns)

    def joined(text):
        (tmp_path / "more.csv").write_text(text)
        return Store(tmp_path / "store", tmp_path / "more.csv")

    return joined


def test_the_file_wins_where_it_has_a_value(joined):
    scores = joined("Case;Site\na;new\nb;\na;new\n").scores(split="test")
    assert list(scores["site"]) == ["new", "old", "old"]


def test_a_split_column_narrows_the_match(joined):
    scores = joined("case,Split,site\na,Validation,v\na,test,t\n").scores()
    assert list(scores["site"]) == ["t", "old", "old", "v"]


def test_unmatched_cases_are_reported_once(joined, capsys):
    store = joined("case,site\na,1\nb,1\nstranger,2\n")
    store.scores(split="test")
    store.scores()
    lacking, unused = capsys.readouterr().err.splitlines()
    assert lacking.endswith("1 case with scores: c.")
    assert unused.endswith("stranger.")


def test_joined_subjects_become_the_unit(joined):
    store = joined("case,SUBJECT\na,1\nb,1\nc,2\n")
    table = cli("compare", store.path, "--attributes", store.attributes, "--format", "csv").frame
    assert table.loc[0, ["subjects", "mean"]].tolist() == [2, pytest.approx(0.375)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("case,site\na,1\na,2\n", "lines 2, 3"),
        ("case,site\na.png,1\n", "none of the scored cases"),
        ("case,seed\na,1\n", "already use"),
        ("case\na\n", "no attributes"),
    ],
)
def test_refusals(joined, text, cause):
    with pytest.raises(UserError, match=cause):
        joined(text).scores()
