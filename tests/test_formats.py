"""Every command that prints tables, in every format."""

import io
import json
import pickle
import shutil
import subprocess
from functools import cache

import h5py
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from mask_files import TRUTH, disc, save
from study_store import write_studies
from support import cli, write_arm
from typer.main import get_command

from workbench.cli import COMMANDS, build_app
from workbench.cli.options import Format

AWKWARD = r"[a_b] & 50% \x #1 $é^~{"
READERS = "losses", "boundary", "tiling", "quality", "cldice"
PROSE = "methods study"
LINES = [
    "compare masks",
    "compare masks --by structure --metric dice,hd95",
    "compare masks --layout paper",
    "effects ablation --factors loss",
    "list masks",
    "cases masks",
    "cases masks --summary",
    "cases masks --pooled",
    "cases masks --worst 2",
    "score truth entry0 --jobs 1",
    "plan study --detect 0.01",
    "metrics",
    "verify damaged",
    "leaderboard masks",
    "leaderboard masks --ranking rank-then-mean --rules anatomy3",
    "read anatomy3",
    *(f"read {reader} study" for reader in READERS),
    "challenge submit contest entry0 --jobs 1 --participant FORMAT",
    "xpress mine.h5 --skeletons skeletons.npz --mode validation",
]


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")

    def run(*arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder)
            result = cli(*arguments)
        assert result.status == (arguments[0] == "verify"), result.err
        return result.out

    write_studies(folder / "study")
    for n, loss in enumerate(["cce_dice", "focal"]):
        scores = np.random.default_rng(n).normal(0.8, 0.02, (3, 8))
        write_arm(folder / "ablation", {"loss": loss}, scores)
    for n in range(6):  # half of the references are empty, and the second entry marks them
        save(folder / f"truth/c_{n}.png", TRUTH & (n < 3))
        save(folder / f"entry0/c_{n}.png", disc(31 + n) & (n < 3))
        save(folder / f"entry1/c_{n}.png", disc(30 + n))
    for n, arm in enumerate(["plain", AWKWARD]):
        record = "--into", "masks", "--arm", arm, "--deterministic"
        run("score", "truth", f"entry{n}", "--metrics", "dice,hd95", "--jobs", 1, *record)
    damaged = shutil.copytree(folder / "masks", folder / "damaged")
    next(damaged.glob("*/*/scores.parquet")).write_bytes(b"")
    run("challenge", "init", "contest", "--references", "truth", "--metrics", "dice,nsd")
    with h5py.File(folder / "mine.h5", "w") as file:
        labels = file.create_dataset("submission", (233,) * 3, np.uint8, chunks=True, fillvalue=1)
        labels.attrs.update(offset=[8316] * 3, resolution=[99] * 3)
    graph = nx.path_graph(4)
    for node in graph:
        graph.nodes[node]["position"] = np.array([9000.0 + 99 * node, 9000, 9000])
    (folder / "skeletons.npz").write_bytes(pickle.dumps(graph))
    return cache(lambda line, kind: run(*line.replace("FORMAT", kind).split(), "--format", kind))


def test_no_command_is_left_out():
    def with_format(command, path):
        for name, each in getattr(command, "commands", {}).items():
            yield from with_format(each, f"{path}{name} ")
        if any("--format" in option.opts for option in command.params):
            yield path

    commands = list(with_format(get_command(build_app(list(COMMANDS))), ""))
    untested = [
        c for c in commands if not any(f"{line} ".startswith(c) for line in [*LINES, PROSE])
    ]
    assert len(commands) > 8 and not untested


@pytest.mark.parametrize("format", list(map(str, Format)))
@pytest.mark.parametrize("line", LINES)
def test_every_command_in_every_format(printed, line, format):
    text = printed(line, format)
    if format == "json":
        rows = json.loads(text, parse_constant=pytest.fail)
        assert len(rows) == len(pd.read_csv(io.StringIO(printed(line, "csv")))) > 0
    elif format == "csv":
        assert not pd.read_csv(io.StringIO(text)).columns.str.startswith("Unnamed").any()
    else:
        assert not {"nan", "+nan", "None", "<NA>"} & set(text.split())
        html = MarkdownIt().enable("table").render(text) if format == "markdown" else text
        assert {"table": "-----", "markdown": "<td", "latex": r"\midrule"}[format] in html


@pytest.mark.parametrize("format", ["text", "markdown", "latex"])
def test_the_methods_in_every_format(printed, format):
    assert "seed" in printed(PROSE, format)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_all_of_the_latex_compiles_and_fits_the_line(printed, tmp_path):
    tables = "\n\\clearpage\n".join(printed(line, "latex") for line in LINES)
    tables += "\n\\raggedright " + printed(PROSE, "latex")  # arms' names cannot be hyphenated
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    preamble += r"\makeatletter\def\@captype{table}\makeatother"  # as within a table environment
    (tmp_path / "all.tex").write_text(f"{preamble}\n{tables}\\end{{document}}\n", encoding="utf-8")
    command = "pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Overfull \\hbox" not in done.stdout
