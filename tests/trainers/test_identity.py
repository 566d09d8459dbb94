"""What of the user's code and files is in an arm's id."""

import importlib
import json
import os
import venv
from pathlib import Path

import pytest

from workbench.store.manifests import ArmInfo
from workbench.trainers.command import Command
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


HOOK = """import sys, importlib.machinery as m
class Finder:
    find_spec = lambda name, *_: m.PathFinder.find_spec(name, [{!r}]) if name == "lab" else None
sys.meta_path.append(Finder)
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Of another environment, which has the script `lab-train` from the package `lab`."""
    venv.create(tmp_path / "env", symlinks=True)
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    (info := site / "lab-1.dist-info").mkdir()
    (info / "entry_points.txt").write_text("[console_scripts]\nlab-train = lab.__main__:main\n")
    (info / "RECORD").write_text("lab/__init__.py,,\n")
    python = tmp_path / "env/bin/python"
    scripts = {
        "lab-train": f"#!{python}\nfrom lab.__main__ import main",
        "go": '#!/bin/sh\nexec lab-train "$@"',
        "fit": f"#!{python}\nimport lab.layers",
    }
    for name, text in scripts.items():
        python.with_name(name).write_text(text)
        python.with_name(name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{os.defpath}:{python.parent}")
    return site


def sees_an_edit(file, trainer, **keys):
    settings = {"trainer": "x"} | {f"trainer.{key}": value for key, value in keys.items()}
    arm, digests = ArmInfo("", "", "trained", settings=settings, trainer=trainer), set()
    for width in 1, 2:
        file.write_text(f"class Wide: width = {width}")
        importlib.invalidate_caches()
        digests.add(Code.of(arm).digest)
    return len(digests) == 2


@pytest.mark.parametrize(
    ("start", "how"),
    [
        ("lab-train", "folder"),
        ("env A=1 lab-train", "hook"),
        ("env/bin/lab-train", "copy"),
        ("lab-train", "index"),
        ("env/bin/python -m lab", "hook"),
        ("env/bin/python -m lab", "index"),
        ("go", "folder"),
        ("fit", "folder"),
    ],
)
def test_a_package_in_another_environment_counts_if_it_is_the_users(site, tmp_path, start, how):
    home = tmp_path / "far/away" if how in ("folder", "hook") else site
    (home / "lab").mkdir(parents=True)
    (home / "lab/__init__.py").touch()
    (home / "lab/__main__.py").write_text("from . import layers")
    (site / "hook.py").write_text(HOOK.format(str(home)))
    (site / "lab.pth").write_text("import hook" if how == "hook" else str(home))
    if how != "index":
        (site / "lab-1.dist-info/direct_url.json").write_text('{"dir_info": {}}')
    seen = sees_an_edit(home / "lab/layers.py", "command", command=start + " {cases} {out}")
    assert seen == (how != "index")


@pytest.mark.parametrize("cloned", [True, False])
def test_a_class_in_the_users_clone_of_nnunet_counts(site, tmp_path, cloned):
    home = tmp_path / "clone" if cloned else site
    (classes := home / "nnunetv2/training/nnUNetTrainer/variants").mkdir(parents=True)
    (home / "nnunetv2/__init__.py").touch()
    (site / "clone.pth").write_text(str(home))
    keys = {"python": "env/bin/python", "trainer_class": "Wide"}
    assert sees_an_edit(classes / "mine.py", "nnunet", **keys) == cloned


def test_a_command_without_own_code_is_remarked_on():
    assert "no code of yours" in Command({"trainer.command": "cp {cases} {out}"}).check(None, "")[0]
