import shutil
import subprocess
import sys

import cv2
import nibabel
import numpy as np
import pytest
from mask_files import refusal, save, save_volume
from PIL import Image
from support import cli, write_arm

from workbench.scoring.kept import kept_mask
from workbench.store.record import WEIGHTS_FILE
from workbench.store.store import Store

CASES = [f"test {n}" for n in range(4)]


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def read(path):
    return np.asarray(Image.open(path))


def kept(swept, arm, case, seed=1):
    return read(kept_mask(Store(swept.store).arm(arm).runs[seed - 1].folder, "test", case))


def predict(swept, arm, images, out, *more):
    more += ("--config-dir", swept.config) * swept.config.exists()
    return cli("predict", swept.store, arm, images, "--out", out, *more)


@pytest.mark.parametrize("arm", ["grid=tiled", "grid=resized"])
def test_masks_equal_the_records_own(deep, tmp_path, arm):
    result = predict(deep, arm, deep.data / "test/images", tmp_path / "new/masks")
    assert result.out == f"Wrote 4 masks to {tmp_path / 'new/masks'}.\n"
    written = {path.stem: read(path) for path in (tmp_path / "new/masks").iterdir()}
    assert sorted(written) == CASES
    for case, mask in written.items():
        assert np.array_equal(mask, kept(deep, arm, case)) and set(np.unique(mask)) == {0, 255}


def test_a_mask_lies_on_its_scan_although_data_spacing_replaced_the_header(tmp_path):
    rng, mask = np.random.default_rng(0), np.pad(np.ones((4, 4, 4), np.uint8), 2)
    for split in "train", "val", "test":
        save_volume(tmp_path / split / "images/a.nii.gz", mask + rng.random(mask.shape, "f4"))
        save_volume(tmp_path / split / "masks/a.nii.gz", mask)
    data = "data=folder", f"data.root={tmp_path}", "data.spacing=[0.5,0.5,2]"
    store, out = tmp_path / "store", tmp_path / "out"
    assert cli("sweep", *data, "train.max_steps=2", "seed=1", f"records={store}").status == 0
    assert (
        cli("predict", store, "loss=cce_dice", tmp_path / "test/images", "--out", out).status == 0
    )
    assert np.array_equal(nibabel.load(out / "a.nii.gz").affine, np.eye(4))


def test_an_own_model_predicts_its_labels_without_lightning_or_the_loss(own, tmp_path):
    script = "import sys; from workbench.cli import main\ntry: main()\nfinally: print(*sys.modules)"
    arguments = [own.store, "loss=entropy", own.data / "test/images", "--out", tmp_path]
    arguments += ["--config-dir", own.config, "--seed", "2"]
    command = [sys.executable, "-c", script, "predict", *arguments]
    modules = set(subprocess.check_output(command, text=True).split())
    assert "squares_model" in modules
    assert not modules & {"squares_loss", "pytorch_lightning", "lightning_fabric"}
    for case in CASES:
        mask = read(tmp_path / f"{case}.png")
        assert np.array_equal(mask, kept(own, "loss=entropy", case, seed=2))
        assert set(np.unique(mask)) == {0, 3, 300}


def test_the_seed_picks_the_weights(own, tmp_path):
    noise = np.random.default_rng(0).integers(0, 128, (64, 64, 3), np.uint8)
    image = save(tmp_path / "noise.png", noise)
    assert "Using seed 1" in predict(own, "loss=entropy", image, tmp_path / "default").err
    for seed in "12":
        predict(own, "loss=entropy", image, tmp_path / seed, "--seed", seed)
    default, one, two = (read(tmp_path / name / "noise.png") for name in ("default", "1", "2"))
    assert np.array_equal(default, one) and not np.array_equal(one, two)
    assert "only 1, 2" in refusal(predict(own, "loss=entropy", image, tmp_path / "x", "--seed", 9))


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("8-bit.png", lambda deep: (deep - 0x8000).astype(np.uint8)),
        ("float.tif", lambda deep: deep.astype(np.float32) / 65535),
        ("grey as RGB.png", lambda deep: np.dstack([deep] * 3)),
    ],
)
def test_a_standardising_arm_takes_any_depth(deep, tmp_path, name, saved):
    cv2.imwrite(str(tmp_path / name), saved(read(deep.data / "test/images/test 1.png")))
    assert predict(deep, "grid=tiled", tmp_path / name, tmp_path / "out").status == 0
    (mask,) = (tmp_path / "out").iterdir()
    assert np.mean(read(mask) == kept(deep, "grid=tiled", "test 1")) > 0.999


def test_a_grey_image_is_repeated_for_an_arm_trained_in_colour(own, tmp_path):
    grey = read(own.data / "test/images/test 0.png")[..., 0]
    save(tmp_path / "in/grey.png", grey)
    save(tmp_path / "in/rgb.png", np.dstack([grey] * 3))
    assert "trained in colour" in predict(own, "loss=entropy", tmp_path / "in", tmp_path).err
    assert np.array_equal(read(tmp_path / "grey.png"), read(tmp_path / "rgb.png"))


def test_images_that_cannot_be_converted_are_refused(deep, own, tmp_path):
    colour, sixteen = (swept.data / "test/images/test 0.png" for swept in (own, deep))
    assert "is in colour" in refusal(predict(deep, "grid=tiled", colour, tmp_path))
    assert "is uint16" in refusal(predict(own, "loss=entropy", sixteen, tmp_path))
    assert not list(tmp_path.iterdir())


def test_a_damaged_image_is_reported_after_the_rest_are_done(deep, tmp_path):
    images = shutil.copytree(deep.data / "test/images", tmp_path / "in")
    (images / "test 1.png").write_bytes(b"not a picture")
    message = refusal(predict(deep, "grid=tiled", images, tmp_path / "out"))
    assert "1 image got no mask, and 3 did" in message and "test 1.png is damaged" in message
    for case in CASES[:1] + CASES[2:]:
        assert np.array_equal(read(tmp_path / f"out/{case}.png"), kept(deep, "grid=tiled", case))


def test_an_existing_file_is_replaced_only_on_request(deep, tmp_path):
    (tmp_path / "test 3.png").write_text("mine")
    arguments = deep, "grid=tiled", deep.data / "test/images", tmp_path
    assert "--overwrite" in refusal(predict(*arguments))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert predict(*arguments, "--overwrite").status == 0
    assert np.array_equal(read(tmp_path / "test 3.png"), kept(deep, "grid=tiled", "test 3"))


def test_neither_an_image_nor_a_record_is_ever_overwritten(deep, tmp_path):
    images = shutil.copytree(deep.data / "test/images", tmp_path / "in")
    (tmp_path / "alias").symlink_to(images)
    (run,) = Store(deep.store).arm("grid=resized").runs
    for out, said in (
        (images, "would replace the images"),
        (tmp_path / "alias", "would replace the images"),
        (kept_mask(run.folder, "test", "x").parent, "part of a record"),
    ):
        assert said in refusal(predict(deep, "grid=tiled", images, out, "--overwrite"))
    assert read(images / "test 0.png").dtype == np.uint16


def test_two_images_may_not_share_a_masks_name(deep, tmp_path):
    one, other = (save(tmp_path / name, np.eye(8, dtype=bool)) for name in ("a/x.png", "b/X.tif"))
    assert "share a mask's name" in refusal(predict(deep, "grid=tiled", one, tmp_path, other))


def test_an_arm_without_weights_says_why(deep, tmp_path):
    store, images = shutil.copytree(deep.store, tmp_path / "store"), deep.data / "test/images"
    write_arm(store, "observer", [0.5])
    (Store(store).arm("grid=tiled").runs[0].folder / WEIGHTS_FILE).unlink()
    for arm, said in ("observer", "no weights"), ("grid=tiled", "pruned"), ("loss=x", "no arm"):
        assert said in refusal(cli("predict", store, arm, images, "--out", tmp_path / "out"))
