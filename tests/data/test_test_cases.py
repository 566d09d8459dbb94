"""Test cases choose nothing, and ordinary data keeps the digests that stored arms are known by."""

import shutil

import cv2
import numpy as np
import pytest
from data_sets import CASES, digests, load, names, refused, write_folder, write_manifest
from mask_files import TRUTH, disc, save

from workbench.data.pixels import PixelFormat

CLASSES = TRUTH.astype(np.uint8) + disc(radius=6)


def ramp(name, channels=1, dtype=np.uint8):
    """An image made without a random generator, whose stream may change with NumPy."""
    steps = np.arange(TRUTH.size * channels) * ord(name) // 7
    return steps.astype(dtype).reshape(*TRUTH.shape, channels)


def write(root, mask=TRUTH, channels=1, dtype=np.uint8, cases=CASES):
    write_folder(root, mask, cases)
    for path in root.glob("*/images/*"):
        cv2.imwrite(str(path), ramp(path.stem, channels, dtype))
    return root


def mixed(root):
    write(root, channels=3, dtype=np.uint16)
    for split, name in ("val", "c"), ("test", "d"):
        cv2.imwrite(str(root / split / f"images/{name}.png"), ramp(name))
    return load(root)


def drawn(root):
    write(root, cases={"train": "abcdefghij"})
    return load(root, test_cases=2, train_cases=4)


ORDINARY = {
    "grey": lambda root: load(write(root)),
    "colour": lambda root: load(write(root, channels=3), structures={"1": "disc"}),
    "classes": lambda root: load(write(root, CLASSES * 3, dtype=np.uint16)),
    "unused name": lambda root: load(write(root, CLASSES), structures={1: "a", 2: "b", 3: "c"}),
    "mixed": mixed,
    "drawn": drawn,
}
# Computed by the release that wrote format 1, commit e757a6c.
RELEASED = {
    "grey": ("4d0e785efff736eb", "c7cbb969d9f5d985"),
    "colour": ("7374fc371a55e87e", "a6360abfaec52e81"),
    "classes": ("195269860f753ba7", "5b9059e54fca437f"),
    "unused name": ("beb7d5fb32760b22", "b53e2c6d0523ca21"),
    "mixed": ("ed8a0d2ed8aa059a", "c7cbb969d9f5d985"),
    "drawn": ("b3d911704663358a", "1af9bb2495b466b4"),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_data_has_the_digests_of_format_1(tmp_path, kind):
    assert tuple(digest[:16] for digest in digests(ORDINARY[kind](tmp_path))) == RELEASED[kind]


@pytest.mark.parametrize(("channels", "stretch"), [(3, False), (1, True), (3, True)])
def test_a_test_image_saved_in_a_larger_format_is_the_same_data(tmp_path, channels, stretch):
    before, image = load(write(tmp_path)), ramp("d").repeat(channels, axis=2)
    cv2.imwrite(str(tmp_path / "test/images/d.png"), image * np.uint16(257) if stretch else image)
    after = load(tmp_path)
    assert after.pixels == PixelFormat(1, "uint8") and digests(after) == digests(before)
    read = after.cases[-1].read_image()
    assert read.dtype == np.uint8 and np.array_equal(read, ramp("d"))


@pytest.mark.parametrize(
    ("image", "said"), [(ramp("d", 3), "in colour"), (ramp("d", 1, np.uint16), "is uint16")]
)
def test_a_test_image_that_would_lose_something_is_refused(tmp_path, image, said):
    cv2.imwrite(str(write(tmp_path) / "test/images/d.png"), image)
    message = refused(tmp_path)
    assert said in message and "d.png" in message


@pytest.mark.parametrize(
    ("taught", "tested", "stray"),
    [
        (TRUTH.astype(np.uint8), CLASSES, "2"),
        (TRUTH, np.uint8([0, 255, 1])[CLASSES], "1"),
        (CLASSES, np.uint8([0, 1, 7])[CLASSES], "7"),
        (CLASSES, TRUTH, "255"),
        (TRUTH, np.uint8([[0, 0, 0], [255, 0, 0]])[TRUTH * 1], "#ff0000"),
    ],
)
def test_a_label_that_only_test_masks_hold_is_refused_by_name(tmp_path, taught, tested, stray):
    save(write(tmp_path, taught) / "test/masks/d.png", tested)
    assert f"d.png: a test mask holds {stray}, unlike" in refused(tmp_path)


def test_a_named_structure_in_a_test_mask_trains_nothing_again(tmp_path):
    named = {"structures": {1: "disc", 2: "cup"}}
    before = load(write(tmp_path, TRUTH.astype(np.uint8)), **named)
    save(tmp_path / "test/masks/d.png", CLASSES)
    assert load(tmp_path, **named).training_digest == before.training_digest


@pytest.mark.parametrize("split", ["train", "val"])
def test_a_drawn_test_image_that_repeats_another_gives_way(tmp_path, split):
    manifest = write_manifest(tmp_path, [(str(n),) for n in range(12)], "")
    before = load(manifest, test_cases=3)
    source, copy = (tmp_path / f"images/{names(before)[s][0]}.png" for s in (split, "test"))
    shutil.copy(source, copy)
    after = load(manifest, test_cases=3)
    assert after.training_digest == before.training_digest
    assert names(after)["test"] == names(before)["test"][1:]


def test_a_test_cases_name_moves_no_training_case(tmp_path):
    train = [f"patient{n}_a" for n in range(10)]
    apart, together = (
        load(write_folder(tmp_path / other, cases={"train": train, "test": ["patient20_a", other]}))
        for other in ("patient21_a", "patient20_b")
    )
    assert apart.training_digest == together.training_digest
    assert {case.attributes["subject"] for case in together.split("test")} == {"patient20"}
