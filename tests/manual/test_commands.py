import pickle
import re
from dataclasses import fields
from pathlib import Path

import h5py
import networkx as nx
import numpy as np
import pytest
from mask_files import TRUTH, save
from support import cli

from workbench.cli import COMMANDS
from workbench.data.spec import DataSpec
from workbench.sweep.options import Options
from workbench.training.settings import AugmentSettings, GridSettings, TrainSettings

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
# What the how-tos leave out.
TOUR = """
workbench sweep data.size=32 data.{train,val,test}_cases=4 loss=cce_dice,dice seed=1,2
workbench list records/synthetic
workbench effects records/synthetic --factors loss
workbench cases records/synthetic --format csv > scores.csv
workbench import scores.csv --into imported
workbench figure curves records/synthetic --out curves.png
workbench predict records/synthetic loss=dice images --out masks
workbench prune records/synthetic --yes
workbench verify records/synthetic
workbench cache
workbench metrics
workbench leaderboard imported --cutoff 0.01
workbench read anatomy3
workbench challenge init contest --references references
workbench challenge submit contest references --participant Somebody
workbench challenge publish contest --participant Somebody
workbench challenge board contest
workbench xpress-pack labels.h5 --mode validation --offset 8316 8316 8316 --out mine.zip
workbench xpress mine.zip --skeletons skeletons.npz --mode validation --format csv
"""


@pytest.mark.slow
def test_the_other_commands(shell, tmp_path):
    save(tmp_path / "images/new.png", np.dstack([TRUTH * np.uint8(200)] * 3))
    save(tmp_path / "references/one.png", TRUTH)
    with h5py.File(tmp_path / "labels.h5", "w") as file:
        file.create_dataset("labels", (699,) * 3, np.uint8, chunks=True, fillvalue=1)
    graph = nx.path_graph(4)
    for node in graph:
        graph.nodes[node]["position"] = np.array([9000.0 + 99 * node, 9000, 9000])
    (tmp_path / "skeletons.npz").write_bytes(pickle.dumps(graph))
    printed = shell(TOUR)
    assert "paired against loss=cce_dice" in printed and "erl_norm,1.0" in printed
    assert "Somebody" in (tmp_path / "contest/public/index.html").read_text()
    assert (tmp_path / "masks/new.png").exists() and (tmp_path / "curves.png").exists()


def test_every_command_is_run():
    scripts = TOUR + "".join(page.read_text() for page in ROOT.glob("docs/howto-*.md"))
    assert set(COMMANDS) <= set(re.findall(r"^ *workbench ([\w-]+)", scripts, re.MULTILINE))


@pytest.mark.parametrize(
    "command",
    [
        *sorted(COMMANDS.keys() - {"sweep"}),
        *(f"challenge {c}" for c in ("init", "submit", "publish", "board")),
    ],
)
def test_help_has_an_example(command):
    assert f"workbench {command}" in cli(*command.split(), "--help").out.partition("Example")[2]


def test_the_readme_repeats_how_tos_that_are_run():
    section = README.read_text(encoding="utf-8").partition("## Three ways in")[2]
    how_tos = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/howto-*.md"))
    blocks = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)
    assert blocks
    assert set("".join(blocks).splitlines()) <= set(how_tos.splitlines())


def test_the_readmes_links_lead_somewhere():
    """`make docs` checks those of the manual."""
    text = README.read_text(encoding="utf-8")
    for target, heading in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", text):
        page = (ROOT / target if target else README).read_text(encoding="utf-8")
        headings = re.findall(r"^#+ (.*)", page, re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
        assert not heading or heading in anchors


def test_the_overview_lists_every_page():
    linked = re.findall(r"]\(([\w-]+\.md)", (ROOT / "docs/index.md").read_text(encoding="utf-8"))
    assert {page.name for page in ROOT.glob("docs/*.md")} == {"index.md", *linked}


def test_every_key_is_in_the_reference_with_a_meaning():
    page = (ROOT / "docs/keys.md").read_text(encoding="utf-8")
    groups = {
        "": Options,
        "grid.": GridSettings,
        "train.": TrainSettings,
        "augment.": AugmentSettings,
    }
    keys = {prefix + key for prefix, kind in groups.items() for key in kind.model_fields}
    keys |= {f"data.{each.name}" for each in fields(DataSpec)}
    set_by_others = {"grid.kind", "data.layout", "data.folds", "data.fold"}
    assert keys - set(re.findall(r"^\| `(\S+)`", page, re.MULTILINE)) == set_by_others
    assert not re.findall(r"^.*\| +\|$", page, re.MULTILINE)
