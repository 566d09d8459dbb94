"""What a sweep tells somebody who has slipped."""

import shlex

from support import cli
from sweep.tiny import sweep

from workbench.analysis.commands import sweep_command
from workbench.store.store import Store

SLIPS = """
from torch.nn.functional import binary_cross_entropy_with_logits

def binary(logits, labels):
    return binary_cross_entropy_with_logits(logits, labels.float())

def greedy(logits, labels):
    return (logits[:, 0] - logits[:, 1]).mean()
"""


def add_loss(own, name, folder="loss"):
    (own.folder / "slips.py").write_text(SLIPS)
    (own.folder / folder / f"{name}.yaml").write_text(f"_target_: slips.{name}\n")


def test_a_loss_of_the_wrong_shape_is_shown_its_line_and_the_shapes(store, own):
    add_loss(own, "binary")
    said = sweep(store, own.flag, "loss=binary", status=2).err
    assert "slips.py, line 5" in said and "(batch, 2, y, x)" in said and "truth: one_hot" in said


def test_a_config_outside_its_group_is_told_where_to_go(store, own):
    add_loss(own, "binary", folder=".")
    assert (
        f"to {own.folder}/loss/binary.yaml" in sweep(store, own.flag, "loss=binary", status=2).err
    )


def test_a_dashed_option_is_told_the_spelling():
    assert "dry_run=true" in cli("sweep", "--dry-run").err


def test_marking_everything_is_a_collapse_and_suggestions_keep_the_config_dir(store, own):
    add_loss(own, "greedy")
    result = sweep(store, own.flag, "loss=greedy", "train.lr=0.3")
    assert "Collapsed" in result.out and "Training on" in result.err
    assert Store(store).scores(metric="recall")["value"].min() > 0.9
    assert own.flag in shlex.split(sweep_command(Store(store), None, "loss=greedy"))
