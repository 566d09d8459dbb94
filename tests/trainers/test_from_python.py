"""Recording runs from Python."""

import numpy as np
import pytest
from mask_files import dice, disc, save, save_volume
from trainer_runs import scores

import workbench
from workbench import Store, UserError

TRUTHS = {f"eye {n}": disc(20 + 5 * n) for n in range(4)}


def guesses(seed, cases=TRUTHS):
    rng = np.random.default_rng(seed)
    return {case: TRUTHS[case] & (rng.random(TRUTHS[case].shape) > 0.2) for case in cases}


def test_arrays_and_files_make_one_arm(tmp_path):
    store, facts = tmp_path / "store", {"settings": {"net": {"lr": 0.1}, "at": tmp_path}}
    for case, guess in guesses(2).items():
        save(tmp_path / "masks" / f"{case}.png", TRUTHS[case])
        save(tmp_path / "drawn" / f"{case}.png", guess)
    chances = {case: np.stack([0.7 - 0.5 * g, 0.3 + 0.5 * g]) for case, g in guesses(3).items()}
    history = [{"epoch": 1, "loss": 0.5}, {"epoch": 2, "loss": 0.25, "val_dice": 0.5}]
    given = (TRUTHS, guesses(1)), (tmp_path / "masks", tmp_path / "drawn")
    for seed, pair in enumerate([*given, (tmp_path / "masks", chances)], 1):
        run = workbench.record(store, "mine", *pair, seed=seed, history=history, **facts)
        found = scores(run).query("metric == 'dice'").set_index("case")["value"].to_dict()
        assert found == pytest.approx({c: dice(TRUTHS[c], g) for c, g in guesses(seed).items()})
    (arm,) = Store(store).arms
    assert arm.seeds == [1, 2, 3] and arm.settings == {"net.lr": 0.1, "at": str(tmp_path)}
    assert list(Store(store).history()["loss"]) == [0.5, 0.25] * 3
    assert len(workbench.compare(Store(store)).frame) == 1
    with pytest.raises(UserError, match=r"other settings: at, net\.lr"):
        workbench.record(store, "mine", TRUTHS, guesses(4), seed=4, settings={"net": {"lr": 1}})
    with pytest.raises(UserError, match="scores exactly as at seed 1"):
        workbench.record(store, "mine", TRUTHS, guesses(1), seed=4, **facts)


def test_folds(tmp_path):
    for fold in 0, 1:
        workbench.record(tmp_path, "a", TRUTHS, guesses(1, [*TRUTHS][fold::2]), seed=1, fold=fold)
    rows = Store(tmp_path).scores(metric="dice", split="cv").sort_values("case")
    assert list(rows["fold"]) == ["0", "1", "0", "1"]


def test_volumes_keep_their_axes_and_spacing(tmp_path):
    truth = np.zeros((8, 9, 10), np.uint8)
    truth[2:5, 2:5, 2:5] = 1
    moved, affine = np.roll(truth, 1, axis=2), np.diag([-1, 2, 3, 1.0])
    file = save_volume(tmp_path / "a.nii", truth, affine)
    ways = ({"a": truth}, {"a": moved}, (1, 2, 3)), ({"a": file}, {"a": 0.8 * moved}, None)
    for seed, (*pair, spacing) in enumerate(ways):
        run = workbench.record(
            tmp_path / f"{seed}", "a", *pair, seed=1, metrics="hd", spacing=spacing
        )
        assert list(scores(run)["value"]) == [3]


@pytest.mark.parametrize(
    ("predictions", "said"),
    [
        (guesses(1, ["eye 0"]), "no prediction for eye 1"),
        (guesses(1) | {"nose": disc()}, "no reference for nose"),
        (guesses(1) | {"eye 2": disc().T}, "eye 2.* has the shape 64 x 48"),
        (guesses(1) | {"eye 2": [1, 2]}, r"eye 2 has the shape \(2,\)"),
        ([disc()], "is neither a folder"),
    ],
)
def test_wrong_predictions_record_nothing(tmp_path, predictions, said):
    with pytest.raises(UserError, match=said):
        workbench.record(tmp_path, "a", TRUTHS, predictions, seed=1)
    assert not list(tmp_path.glob("*/seed-*"))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_callback_records_what_a_module_predicts(own, tmp_path):
    import pytorch_lightning as pl
    import torch
    from small_net import Net

    pl.seed_everything(0)
    cases = [
        {"case": case, "image": mask[None] + torch.randn(3, *mask.shape), "label": mask[None]}
        for case, mask in zip(TRUTHS, map(torch.tensor, TRUTHS.values()), strict=True)
    ]
    module, loader = Net(lr=0.05), torch.utils.data.DataLoader(cases, 3)
    callback = workbench.recorder(tmp_path, "net", seed=5)
    quiet = {"logger": False, "enable_checkpointing": False, "accelerator": "cpu"}
    trainer = pl.Trainer(max_epochs=3, callbacks=[callback], **quiet)
    trainer.fit(module, loader, loader)
    trainer.test(module, loader)
    store = Store(tmp_path)
    drawn = {each["case"]: (module(each["image"])[0] > 0).numpy() for each in cases}
    found = store.scores(metric="dice").set_index("case")["value"].to_dict()
    assert found == pytest.approx({case: dice(TRUTHS[case], drawn[case]) for case in TRUTHS})
    assert (store.arms[0].seeds, store.arms[0].settings) == ([5], {"lr": 0.05, "channels": 3})
    assert list(store.history()["step"]) == [2, 4, 6] and store.history()["val_loss"].notna().all()


@pytest.mark.parametrize("axis", [0, -1])
def test_a_one_hot_picture_is_not_scored_as_a_volume(tmp_path, axis):
    masks = {"a": np.stack([np.tri(8), 1 - np.tri(8)], axis)}
    with pytest.raises(workbench.UserError, match="one-hot"):
        workbench.record(tmp_path, "net", masks, masks, seed=1)


@pytest.mark.parametrize("depth", [(), (5,)])
def test_overlapping_structures_are_scored_each_by_itself(tmp_path, depth):
    def channels(*radii):
        planes = np.stack([disc(radius=radius) for radius in radii])
        return planes[..., None].repeat(*depth, -1) if depth else planes

    truth, guess = channels(20, 6), channels(19, 3)
    given = tmp_path, "net", {"a": truth}, {"a": 0.1 + 0.8 * guess}
    with pytest.raises(UserError, match="could have a channel for each class"):
        workbench.record(*given, seed=1)
    run = workbench.record(*given, seed=1, labels="1=disc,2=cup", metrics="dice")
    found = scores(run).set_index("structure")["value"].to_dict()
    assert found == pytest.approx(
        {"disc": dice(truth[0], guess[0]), "cup": dice(truth[1], guess[1])}
    )


def test_a_thin_volume_is_told_by_its_spacing(tmp_path):
    truth, guess = (np.stack([disc(radius=r), disc(radius=6)]) for r in (20, 10))
    given = {"seed": 1, "metrics": "dice", "spacing": (3, 1, 1), "labels": "1=liver,2=spleen"}
    run = workbench.record(tmp_path, "net", {"a": truth}, {"a": guess}, **given)
    assert scores(run)["value"].dropna().tolist() == pytest.approx([dice(truth, guess)])


OVERLAPPING = np.stack([disc(), disc(radius=6)]).astype(np.float32)
CLASSES = OVERLAPPING.sum(0, keepdims=True)


@pytest.mark.parametrize(
    ("mask", "output", "options"),
    [
        (CLASSES > 0, 0.1 + 0.3 * (CLASSES > 0), {"threshold": 0.3, "metrics": "dice,roc_auc"}),
        (CLASSES, CLASSES, {"metrics": "dice"}),
        (OVERLAPPING, 8 * OVERLAPPING - 4, {"metrics": "dice", "labels": "1=disc,2=cup"}),
        (OVERLAPPING[None], 8 * OVERLAPPING[None] - 4, {"metrics": "dice"}),
    ],
    ids=["faint", "classes as floats", "multi-label", "thin volume"],
)
def test_the_callback_reads_each_kind_of_output(tmp_path, mask, output, options):
    import torch
    from pytorch_lightning import LightningModule, Trainer

    class Same(LightningModule):
        def forward(self, image):
            return image

        def test_step(self, batch):
            pass

    callback = workbench.recorder(tmp_path, "net", seed=1, **options)
    trainer = Trainer(accelerator="cpu", callbacks=[callback], logger=False)
    trainer.test(Same(), torch.utils.data.DataLoader([{"image": output, "label": mask}]))
    assert set(scores(Store(tmp_path).arms[0].runs[0])["value"]) == {1}
