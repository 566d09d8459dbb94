import cv2
import numpy as np
import pytest
from data_sets import CASES, digests, load, names, photograph, refused, write_folder
from mask_files import TRUTH, dice, disc, save, save_volume
from PIL import Image

from workbench.data.dataset import PixelFormat
from workbench.data.spec import DataSpec
from workbench.formats.colours import parse_colours
from workbench.messages import UserError
from workbench.sweep.composing import composing

WHITE = TRUTH * np.uint8(255)
SOFT = cv2.GaussianBlur(WHITE, (0, 0), 1.2)
CLASSES = TRUTH.astype(np.uint8) + disc(radius=6)
COLOURED = np.array([[0, 0, 0], [255, 0, 0], [0, 0, 128]], np.uint8)[CLASSES]


def with_palette(indices, colours):
    picture = Image.fromarray(indices)
    picture.putpalette(colours)
    return picture


BINARY = {
    "0 and 1": (TRUTH.astype(np.uint8), ".png"),
    "1-bit": (Image.fromarray(TRUTH), ".png"),
    "16-bit": (TRUTH * np.uint16(65535), ".png"),
    "RGB": (np.dstack([WHITE] * 3), ".png"),
    "RGBA": (np.dstack([WHITE] * 3 + [np.full_like(WHITE, 255)]), ".png"),
    "red": (np.dstack([WHITE, 0 * WHITE, 0 * WHITE]), ".png"),
    "GIF": (WHITE, ".gif"),
    "TIFF": (WHITE, ".tif"),
    "PGM named .ppm": (WHITE, ".ppm"),
    "palette on (3, 3, 3)": (with_palette(TRUTH.astype(np.uint8), [3, 3, 3, 128, 0, 0]), ".png"),
}


@pytest.mark.parametrize(("mask", "suffix"), BINARY.values(), ids=BINARY)
def test_a_binary_mask_is_the_same_data_however_it_is_saved(tmp_path, mask, suffix):
    dataset = load(write_folder(tmp_path / "theirs", mask, suffix=suffix))
    assert all(np.array_equal(case.read_classes(), TRUTH) for case in dataset.cases)
    assert digests(dataset) == digests(load(write_folder(tmp_path / "plain")))
    assert dataset.classes == 2 and not dataset.notes


@pytest.mark.parametrize(("mask", "suffix"), [(WHITE, ".jpg"), (SOFT, ".png")])
def test_soft_masks_are_cut_at_mid_range_and_that_is_said_once(tmp_path, mask, suffix):
    dataset = load(write_folder(tmp_path, mask, suffix=suffix), structures={"1": "disc"})
    assert dataset.labels.names == {1: "disc"}
    assert dice(dataset.cases[0].read_reference() == 1, TRUTH) > 0.99
    assert dataset.notes == ["Cut 4 JPEG or anti-aliased masks at mid-range."]


@pytest.mark.parametrize("structures", [None, {"1": "disc", "2": "cup", "3": "rim"}])
@pytest.mark.parametrize(("mask", "name"), [(WHITE, "d.jpg"), (SOFT, "d.png"), (CLASSES, "d.jpg")])
def test_a_blurred_mask_is_refused_among_several_classes(tmp_path, mask, name, structures):
    write_folder(tmp_path, CLASSES)
    (tmp_path / "test/masks/d.png").unlink()
    save(tmp_path / "test/masks" / name, mask, quality=95)
    message = refused(tmp_path, structures=structures)
    assert "blurred" in message and name in message and "PNG" in message


def test_named_labels_are_never_taken_for_soft_edges(tmp_path):
    write_folder(tmp_path, SOFT)
    assert load(tmp_path).classes == 2
    dataset = load(tmp_path, structures={str(n): f"layer {n}" for n in np.unique(SOFT)[1:]})
    assert np.array_equal(dataset.cases[0].read_reference(), SOFT)


def test_several_classes_keep_their_labels_and_are_numbered_for_the_network(tmp_path):
    values = np.array([0, 7, 300], np.uint16)[CLASSES]
    write_folder(tmp_path, values)
    save(tmp_path / "train/masks/b.png", TRUTH * np.uint8(7))
    dataset = load(tmp_path)
    assert dataset.labels.names == {7: "7", 300: "300"} and dataset.classes == 3
    assert np.array_equal(dataset.cases[0].read_reference(), values)
    assert np.array_equal(dataset.cases[0].read_classes(), CLASSES)
    assert np.array_equal(dataset.cases[1].read_classes(), TRUTH)
    save(tmp_path / "train/masks/b.png", TRUTH * np.uint16(300))
    changed = load(tmp_path)
    assert changed.training_digest != dataset.training_digest
    assert changed.cases[0].array_key == dataset.cases[0].array_key
    assert changed.cases[1].array_key != dataset.cases[1].array_key
    assert (changed.dims, changed.structure_classes) == (2, [[1], [2]])


def test_an_unnamed_label_is_refused_and_an_untaught_one_reported(tmp_path):
    write_folder(tmp_path, TRUTH.astype(np.uint8))
    save(tmp_path / "test/masks/d.png", CLASSES)
    message = refused(tmp_path, structures={"1": "disc"})
    assert "data.structures" in message and "d.png" in message
    notes = load(tmp_path, structures={"1": "disc", "2": "cup"}).notes
    assert notes == ["No training mask holds cup, so no arm can learn it."]


def test_float_labels_are_rounded(tmp_path):
    dataset = load(write_folder(tmp_path, CLASSES * np.float32(0.996), suffix=".tif"))
    assert np.array_equal(dataset.cases[0].read_reference(), CLASSES)


@pytest.mark.parametrize(("label", "said"), [(-1, "negative"), (70000, "none above 65535")])
def test_labels_that_training_cannot_hold_are_refused(tmp_path, label, said):
    mask = np.array([0, 1, label], np.int32)[CLASSES]
    assert said in refused(write_folder(tmp_path, mask, suffix=".tif"))


def test_colours_need_a_map_that_holds_them_all(tmp_path):
    write_folder(tmp_path, COLOURED)
    assert "'data.colours={ff0000:1,00ff00:2}'" in refused(tmp_path)
    assert "lacks: #000080" in refused(tmp_path, colours={"#ff0000": 1})
    for red, navy in (1, 2), (2, 1):
        dataset = load(tmp_path, colours={"#ff0000": red, "#000080": navy})
        assert np.array_equal(dataset.cases[0].read_classes(), np.array([0, red, navy])[CLASSES])


def test_colours_come_through_hydra_from_the_command_line_and_from_yaml(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/mine.yaml").write_text(
        "layout: folder\ncolours:\n  '#FF0000': 1\n  navy: 2\n  800000: 3\n"
    )
    spellings = [
        "data=mine",
        "data.colours={ff0000:1,000080:2,800000:3}",
        "data.colours={red:1,navy:2,maroon:3}",
        "data.colours='#ff0000=1,#000080=2,#800000=3'",
    ]
    with composing(tmp_path) as composer:
        for override in spellings:
            spec = DataSpec.from_config(composer.arm((override,)).config["data"])
            assert spec.colours == {"#ff0000": 1, "#000080": 2, "#800000": 3}


@pytest.mark.parametrize(
    "given", [{800.0: 1}, {64: 1}, {"reddish": 1}, {"red": 1.5}, {1: "red"}, "red=1,#f00000", 3]
)
def test_a_colour_map_that_cannot_be_read_shows_one_that_can(given):
    with pytest.raises(UserError, match="ff0000:1,00ff00:2"):
        parse_colours(given)


def test_stray_files_are_ignored_and_odd_names_pair(tmp_path):
    root = write_folder(tmp_path / "données du service")
    for stray in "Thumbs.db", ".DS_Store", "._a.png":
        (root / "train/images" / stray).write_bytes(b"\0")
    for name, suffix in ("œil é", ".JPG"), ("other eye", ".jpg"):
        save(root / f"test/images/{name}{suffix}", photograph(name))
        save(root / f"test/masks/{name}.png", TRUTH)
    assert names(load(root)) == CASES | {"test": ["d", "other eye", "œil é"]}


def test_grey_and_16_bit_photographs_keep_their_depth(tmp_path):
    write_folder(tmp_path)
    grey, colour = photograph(1, TRUTH.shape, np.uint16), photograph(2, dtype=np.uint16)
    save(tmp_path / "train/images/a.png", grey)
    cv2.imwrite(str(tmp_path / "train/images/b.png"), colour[..., ::-1])
    dataset = load(tmp_path)
    assert dataset.pixels == PixelFormat(3, "uint16")
    a, b, c, _ = (case.read_image() for case in dataset.cases)
    assert np.array_equal(a, np.dstack([grey] * 3)) and np.array_equal(b, colour)
    assert np.array_equal(c / 65535, photograph("c") / 255)


def truncate(path):
    path.write_bytes(path.read_bytes()[:2000])


def as_volume(path):
    path.unlink()
    save_volume(path.with_suffix(".nii.gz"), WHITE)


def as_floats(path):
    path.unlink()
    save(path.with_suffix(".tif"), TRUTH.astype(np.float32))


@pytest.mark.parametrize(
    ("file", "harm", "said"),
    [
        ("images/d.png", lambda path: save(path.with_suffix(".jpg"), WHITE), "both the case"),
        ("masks/e.png", lambda path: save(path, TRUTH), "no partner"),
        ("images/e.png", lambda path: save(path, TRUTH), "no partner"),
        ("images/d.png", truncate, "damaged"),
        ("masks/d.png", lambda path: save(path, TRUTH.T), "The shape differs"),
        ("masks/d.png", lambda path: save(path, 0 * WHITE), "No test mask marks anything"),
        ("masks/d.png", as_volume, "masks/d.nii.gz"),
        ("images/d.png", as_floats, "no common scale"),
    ],
)
def test_a_faulty_file_is_named_before_any_training(tmp_path, file, harm, said):
    harm(write_folder(tmp_path) / "test" / file)
    message = refused(tmp_path)
    assert said in message and str((tmp_path / "test" / file).with_suffix("")) in message
