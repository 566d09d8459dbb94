"""Readers and suggested commands, on a store that a real sweep made."""

import shlex

from support import cli
from sweep.tiny import sweep

from workbench import Store, Study
from workbench.analysis.commands import seed_commands

FOCAL = "_target_: workbench.training.losses.focal\ngamma: {}\n"


def test_a_study_gains_a_seed_and_reads_the_same_arms_after_a_default_has_changed(tmp_path):
    folder, configs = tmp_path / "my records", tmp_path / "my configs"
    for group in "loss", "study":
        (configs / group).mkdir(parents=True)
    (configs / "loss/mine.yaml").write_text(FOCAL.format(2.0))
    (configs / "study/pair.yaml").write_text("arms:\n  Plain: loss=cce\n  Mine: loss=mine\n")
    sweep(folder, f"--config-dir={configs}", "study=pair", "train.max_steps=2")
    (configs / "loss/mine.yaml").write_text(FOCAL.format(5.0))

    before = Store(folder)
    (command,) = seed_commands(before, {arm: [1, 2] for arm in before.arms})
    result = cli(*shlex.split(command)[1:])
    assert result.status == 0, result.err
    assert {arm.id for arm in Store(folder).versions} == {arm.id for arm in before.arms}
    table = Study(folder, "pair").paired("Pair", ["seeds"])
    assert table.cells()[1:] == [["Plain", "2"], ["Mine", "2"]]
    assert not [note for note in table.notes if "differ in" in note]
