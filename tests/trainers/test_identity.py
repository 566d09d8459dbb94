"""What of the user's code and files is in an arm's id."""

import importlib
import json
from pathlib import Path

import pytest

from workbench.store.manifests import ArmInfo
from workbench.trainers.identity import Code

SOURCE = "import helper, yaml\ndef loss(x):\n    return helper.SCALE * x + 1\n"


@pytest.fixture(autouse=True)
def own_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("own_loss.py").write_text(SOURCE)
    Path("helper.py").write_text("SCALE = 2\n")


def code(**settings):
    importlib.invalidate_caches()
    settings = {f"loss.{key}": v for key, v in ({"_target_": "own_loss.loss"} | settings).items()}
    return Code.of(ArmInfo("", "", "trained", settings=settings, trainer="builtin"))


@pytest.mark.parametrize(
    ("file", "text", "same"),
    [
        ("own_loss.py", f'"""Mine."""\n# why\n{SOURCE}'.replace(":\n", ':\n    "Doc."\n'), True),
        ("own_loss.py", SOURCE.replace("\n", "\r\n\r\n").replace(" * ", "*"), True),
        ("unrelated.py", "SCALE = 3", True),
        ("own_loss.py", SOURCE.replace("+ 1", "+ 1.0"), False),
        ("own_loss.py", SOURCE.replace("+ 1", "- 1"), False),
        ("helper.py", "SCALE = 0", False),
        ("helper.py", "SCALE = (", False),
    ],
)
def test_only_what_runs_counts(file, text, same):
    before = code().digest
    Path(file).write_text(text)
    assert (code().digest == before) == same


def test_a_library_is_provenance():
    assert code().distributions() == ["PyYAML"]
    assert (
        code(_target_="yaml.load").digest == code(_target_="workbench.training.losses.cce").digest
    )
    assert code(_target_="nowhere.load").digest != code(_target_="yaml.load").digest


def test_a_package_installed_from_the_users_folder_is_their_code(tmp_path, monkeypatch):
    (info := tmp_path / "site-packages/lab-1.dist-info").mkdir(parents=True)
    (info / "RECORD").write_text("lab.py,,\n")
    (info / "direct_url.json").write_text(json.dumps({"url": "file:///lab", "dir_info": {}}))
    (source := info.with_name("lab.py")).write_text("A = 1")
    monkeypatch.syspath_prepend(info.parent)
    before = code(_target_="lab.loss").digest
    source.write_text("A = 2")
    assert code(_target_="lab.loss").digest != before


@pytest.mark.parametrize(
    ("file", "value", "counts"),
    [
        ("start.pt", "start.pt", True),
        ("start", "./start", True),
        ("start.pt", [{"path": "start.pt"}], True),
        ("mean", "mean", False),
    ],
)
def test_the_contents_of_a_named_file_count(file, value, counts):
    Path(file).write_text("one")
    before = code(weights=value).digest
    Path(file).write_text("two")
    assert (code(weights=value).digest != before) == counts


@pytest.mark.parametrize("text", ["~nobody at all/x.pt", "x" * 5000 + ".pt", "a\0.pt", ".", ""])
def test_text_that_is_no_file_is_only_a_setting(text):
    assert code(note=text).digest == code().digest
