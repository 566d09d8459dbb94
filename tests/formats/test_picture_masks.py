"""However a 2-D mask was saved, the command gives the same scores or says why it cannot."""

import cv2
import numpy as np
import pytest
from mask_files import GUESS, TRUTH, dice, disc, refusal, save, score, values
from PIL import Image
from scipy import ndimage

EXPECTED = {"1": pytest.approx(dice(TRUTH, GUESS))}


def white(mask):
    return mask * np.uint8(255)


def palette(indices, colours):
    picture = Image.fromarray(indices.astype(np.uint8))
    picture.putpalette([channel for colour in colours for channel in colour])
    return picture


def netpbm(path, labels, ceiling):
    path.write_bytes(b"P5 64 48 %d\n" % ceiling + labels.astype(np.uint8).tobytes())
    return path


def deep_colour(path, mask):
    cv2.imwrite(str(path), np.dstack([mask.astype(np.uint16)] * 3))
    return path


BINARY = {
    "ones.png": lambda m: m.astype(np.uint8),
    "white.png": white,
    "one-bit.png": Image.fromarray,
    "deep.png": lambda m: m * np.uint16(65535),
    "deep-ones.png": lambda m: m.astype(np.uint16),
    "rgb.png": lambda m: np.dstack([white(m)] * 3),
    "red.png": lambda m: np.dstack([white(m), 0 * white(m), 0 * white(m)]),
    "rgba.png": lambda m: np.dstack([white(m)] * 3 + [white(m | True)]),
    "rgba-hole.png": lambda m: np.dstack([white(m)] * 3 + [white(~disc(5, 5, 3))]),
    "grey-alpha.png": lambda m: np.dstack([white(m), white(m | True)]),
    "palette.png": lambda m: palette(m, [(3, 3, 3), (252, 252, 252)]),
    "palette.gif": lambda m: palette(m, [(3, 3, 3), (252, 252, 252)]),
    "white-first.png": lambda m: palette(~m, [(255, 255, 255), (0, 0, 0)]),
    "red-first.png": lambda m: palette(~m, [(255, 0, 0), (0, 0, 0)]),
    "web-palette.gif": lambda m: Image.fromarray(white(m)).convert("RGB").convert("P"),
    "grey.gif": white,
    "grey.tif": white,
    "one-bit.TIFF": Image.fromarray,
    "float.tif": lambda m: m.astype(np.float32),
    "grey.bmp": white,
    "grey.pgm": white,
    "grey.ppm": white,
}
WRITERS = {name: lambda p, m, make=make: save(p, make(m)) for name, make in BINARY.items()}
WRITERS |= {"ceiling.pgm": lambda p, m: netpbm(p, m, 1), "deep-rgb.png": deep_colour}


@pytest.fixture
def truth(tmp_path):
    return save(tmp_path / "truth.png", TRUTH)


@pytest.fixture
def guess(tmp_path):
    return save(tmp_path / "guess.png", GUESS)


@pytest.mark.parametrize("name", WRITERS)
def test_binary_masks_score_alike(tmp_path, truth, guess, name):
    as_reference = score(WRITERS[name](tmp_path / name, TRUTH), guess)
    as_prediction = score(truth, WRITERS[name](tmp_path / name, GUESS))
    assert values(as_reference) == values(as_prediction) == EXPECTED
    assert as_reference.err == as_prediction.err == ""


def test_a_shape_in_transparency_alone_is_refused(tmp_path, truth):
    hidden = save(tmp_path / "a.png", np.dstack([0 * white(GUESS)] * 3 + [white(GUESS)]))
    assert "transparency" in refusal(score(truth, hidden))


def test_palette_indices_and_small_netpbm_values_are_labels(tmp_path):
    labels = TRUTH.astype(np.uint8) + disc(radius=5)
    coloured = save(tmp_path / "a.png", palette(labels, [(3, 3, 3), (200, 0, 0), (0, 200, 0)]))
    assert values(score(coloured, netpbm(tmp_path / "b.pgm", labels, 2))) == {"1": 1, "2": 1}


def test_a_palette_that_a_program_made_holds_colours(tmp_path):
    labels = TRUTH.astype(np.uint8) + disc(radius=5)
    reduced = palette(2 - labels, [(0, 255, 0), (255, 0, 0), (0, 0, 0)])
    paths = save(tmp_path / "a.png", reduced), save(tmp_path / "b.png", labels)
    assert "--colours" in refusal(score(*paths))
    assert values(score(*paths, "--colours", "#ff0000=1,#00ff00=2")) == {"1": 1, "2": 1}


def test_a_grey_gif_keeps_its_levels_when_a_case_lacks_one(tmp_path):
    for case, labels in {"a": TRUTH * 128 + disc(radius=5) * 127, "b": TRUTH * 255}.items():
        save(tmp_path / "r" / f"{case}.gif", labels.astype(np.uint8))
        save(tmp_path / "p" / f"{case}.png", labels.astype(np.uint8))
    scores = values(score(tmp_path / "r", tmp_path / "p"), "case", "structure")
    assert np.isnan(scores.pop(("b", "128")))
    assert scores == {("a", "128"): 1, ("a", "255"): 1, ("b", "255"): 1}


def blurred(mask, sigma=1.0):
    return np.rint(ndimage.gaussian_filter(mask * 255.0, sigma)).astype(np.uint8)


def ringing(mask):
    noise = np.random.default_rng(0).integers(0, 8, mask.shape, np.uint8)
    return np.where(mask, 255 - noise, noise)


def halved(mask):
    shifted = np.roll(np.kron(white(mask), np.ones((2, 2), np.uint8)), (1, 1), (0, 1))
    return np.asarray(Image.fromarray(shifted).reduce(2))


SHADED = {
    "ringing": ringing,
    "ramp": blurred,
    "wide ramp": lambda m: blurred(m, 4),
    "three greys": halved,
    "16-bit ramp": lambda m: blurred(m) * np.uint16(257),
    "enlarged ramp": lambda m: np.kron(blurred(m, 1.5)[::2, ::2], np.ones((2, 2), np.uint8)),
    "thin lines": lambda m: blurred(m ^ ndimage.binary_erosion(m, iterations=2), 0.7),
}


@pytest.mark.parametrize("kind", SHADED)
def test_shades_are_cut_at_mid_range(tmp_path, truth, guess, kind):
    shades = SHADED[kind](TRUTH)
    path, cut = save(tmp_path / "a.png", shades), shades > np.iinfo(shades.dtype).max / 2
    for result in score(path, guess), score(guess, path):
        assert values(result) == {"1": pytest.approx(dice(cut, GUESS))}
        assert result.err.count("cut at mid-range") == 1


def test_jpeg_masks_are_cut_and_that_is_said_once(tmp_path):
    for case in "abc":
        save(tmp_path / "r" / f"{case}.jpg", np.dstack([white(TRUTH)] * 3), quality=75)
        save(tmp_path / "p" / f"{case}.png", GUESS)
    save(tmp_path / "r" / "empty.jpg", TRUTH & False)
    save(tmp_path / "p" / "empty.png", TRUTH & False)
    result = score(tmp_path / "r", tmp_path / "p")
    assert result.frame["value"].dropna().tolist() == [EXPECTED["1"]] * 3
    assert result.err.count("mid-range") == 1


def blocks(labels, side=4):
    return np.kron(labels, np.ones((side, side))).astype(np.uint16)


def lines(labels):
    picture = np.zeros((40, 40), np.uint8)
    picture[5 : 5 + 3 * len(labels) : 3, 4:30] = np.array(labels)[:, None]
    return picture


LABEL_MAPS = {
    "grey regions": blocks(np.array([[0, 64, 128, 192, 255]] * 3)),
    "thin lines": lines([64, 128, 192, 255]),
    "150 classes in order": blocks(np.arange(150).reshape(10, 15)),
    "255 classes in order": blocks(np.arange(256).reshape(16, 16), 3),
    "150 classes anywhere": blocks(np.random.default_rng(0).integers(0, 150, (20, 20)), 2),
    "20 classes of noise": np.random.default_rng(0).integers(0, 21, (40, 40), np.uint8),
}


@pytest.mark.parametrize("kind", LABEL_MAPS)
def test_label_maps_are_not_taken_for_shades(tmp_path, kind):
    path = save(tmp_path / "a.png", LABEL_MAPS[kind])
    result = score(path, path)
    assert values(result) == {str(v): 1 for v in np.unique(LABEL_MAPS[kind]) if v}
    assert result.err == ""


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("classes.jpg", (disc(radius=20) * 128 + disc(radius=6) * 127).astype(np.uint8)),
        ("classes.png", blurred(disc(radius=20) * 0.5 + disc(radius=6) * 0.5)),
        ("ones.jpg", TRUTH.astype(np.uint8)),
        ("divided.tif", (TRUTH + disc(radius=5) * 1.0).astype(np.float32) / 255),
    ],
)
def test_blurred_classes_are_refused_rather_than_cut(tmp_path, guess, name, pixels):
    assert f"{name} is neither" in refusal(score(save(tmp_path / name, pixels, quality=100), guess))


SMOOTH = ndimage.gaussian_filter(GUESS.astype(np.float32), 3)
PROBABILITIES = {
    "smooth": SMOOTH,
    "noise": np.random.default_rng(0).random(GUESS.shape, np.float32),
    "two levels": np.where(GUESS, 0.9, 0.3).astype(np.float32),
    "confident": np.where(GUESS, 0.99, 0.01).astype(np.float32),
    "votes": np.mean([GUESS, TRUTH, disc(20)], axis=0, dtype=np.float32),
}


@pytest.mark.parametrize("threshold", [None, 0.2, 0.8])
@pytest.mark.parametrize("scale", [1, 255])
@pytest.mark.parametrize("kind", PROBABILITIES)
def test_probabilities_are_cut(tmp_path, truth, kind, scale, threshold):
    stored = PROBABILITIES[kind]
    stored = stored if scale == 1 else np.rint(stored * scale).astype(np.uint8)
    more = ["--threshold", threshold] if threshold else []
    result = score(truth, save(tmp_path / "p.tif", stored), *more)
    assert values(result) == {"1": pytest.approx(dice(TRUTH, stored > (threshold or 0.5) * scale))}


def test_logits_and_percentages_need_a_threshold(tmp_path, truth):
    expected = {"1": pytest.approx(dice(TRUTH, SMOOTH > 0.5))}
    logits = save(tmp_path / "a.tif", (SMOOTH - 0.5) * 9)
    percent = save(tmp_path / "b.png", np.ceil(SMOOTH * 100).astype(np.uint8))
    for path, level in (logits, 0), (percent, 50):
        assert "--threshold" in refusal(score(truth, path))
        assert values(score(truth, path, "--threshold", level)) == expected


def test_a_faint_map_among_probabilities_is_never_a_binary_mask(tmp_path):
    for case, pixels in {"a": blurred(GUESS, 3), "b": GUESS + disc(radius=3) * np.uint8(2)}.items():
        save(tmp_path / "r" / f"{case}.png", TRUTH)
        save(tmp_path / "p" / f"{case}.png", pixels)
    assert values(score(tmp_path / "r", tmp_path / "p"), "case")["b"] == 0
    save(tmp_path / "p" / "b.png", GUESS.astype(np.uint8))
    assert "b.png could be the foreground" in refusal(score(tmp_path / "r", tmp_path / "p"))
    assert values(score(tmp_path / "r", tmp_path / "p", "--threshold", 0.5), "case")["b"] == 0


def test_probabilities_do_not_fit_several_structures(tmp_path):
    labels = save(tmp_path / "r.png", TRUTH.astype(np.uint8) + disc(radius=5))
    assert "several structures" in refusal(score(labels, save(tmp_path / "p.png", blurred(GUESS))))


def test_colour_masks_need_a_whole_map(tmp_path):
    labels = TRUTH.astype(np.uint8) + disc(radius=5)
    colours = np.array([(0, 0, 0), (255, 0, 0), (0, 255, 0)], np.uint8)
    pair = save(tmp_path / "r.png", colours[labels]), save(tmp_path / "p.png", labels)
    assert "--colours" in refusal(score(*pair))
    assert "#00ff00" in refusal(score(*pair, "--colours", "#ff0000=1"))
    mapped = score(*pair, "--colours", "#FF0000=1, #00ff00=2", "--labels", "1=disc,2=cup")
    assert values(mapped) == {"disc": 1, "cup": 1}


def test_one_colour_a_case_is_not_one_structure(tmp_path):
    for case, colour in {"a": (255, 0, 0), "b": (0, 255, 0)}.items():
        save(tmp_path / f"{case}.png", TRUTH[..., None] * np.array(colour, np.uint8))
    assert "--colours" in refusal(score(tmp_path, tmp_path))


@pytest.mark.parametrize("foreground", [1, 255])
def test_a_label_that_no_reference_has_is_reported(tmp_path, truth, foreground):
    drawn = (GUESS * foreground + disc(5, 5, 3) * 7).astype(np.uint8)
    result = score(truth, save(tmp_path / "p.png", drawn))
    assert values(result)["1"] == EXPECTED["1"]
    assert result.frame["status"].tolist() == ["ok", "absent"]
    assert "no reference has" in result.err and "7 (in truth)" in result.err


def test_labels_numbered_otherwise_are_refused_until_named(tmp_path):
    pair = (
        save(tmp_path / "r.png", TRUTH * np.uint8(2)),
        save(tmp_path / "p.png", GUESS * np.uint8(1)),
    )
    assert "every score would be 0" in refusal(score(*pair))
    assert values(score(*pair, "--labels", "liver=1,spleen=2"))["spleen"] == 0
    assert "values 2" in refusal(score(*pair, "--labels", "1=liver,3=kidney"))


def test_a_smaller_prediction_is_resized_only_on_request(tmp_path, truth):
    small = save(tmp_path / "p.png", GUESS[::2, ::2])
    message = refusal(score(truth, small))
    assert "48 x 64" in message and "24 x 32" in message and "--resize" in message
    enlarged = np.kron(GUESS[::2, ::2], np.ones((2, 2), bool))
    assert values(score(truth, small, "--resize")) == {"1": pytest.approx(dice(TRUTH, enlarged))}
    assert "64 x 48" in refusal(score(truth, save(tmp_path / "t.png", GUESS.T), "--resize"))


def test_dpi_is_no_spacing_and_a_given_spacing_is_x_then_y(tmp_path):
    pair = save(tmp_path / "r.png", TRUTH, dpi=(300, 300)), save(tmp_path / "p.png", disc(33))
    plain = score(*pair, metrics="hd")
    assert values(plain) == {"1": 3} and "pixels" in plain.frame["definition"][0]
    assert values(score(*pair, "--spacing", "2,9", metrics="hd")) == {"1": 6}


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".gif", ".tif", ".pgm"])
@pytest.mark.parametrize("share", [0, 0.7])
def test_a_truncated_picture_is_named(tmp_path, truth, suffix, share):
    path = save(tmp_path / f"cut{suffix}", ringing(GUESS))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    assert f"cut{suffix} is damaged" in refusal(score(truth, path))


def test_a_rotated_or_oversized_picture_is_refused(tmp_path, truth):
    exif = Image.Exif()
    exif[0x0112] = 3
    assert "EXIF" in refusal(score(truth, save(tmp_path / "a.jpg", GUESS, exif=exif)))
    (tmp_path / "huge.pgm").write_bytes(b"P5 90000 90000 255\n")
    assert "too large" in refusal(score(truth, tmp_path / "huge.pgm"))
