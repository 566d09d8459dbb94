"""Headers that disagree, cropped masks, units, segments and bare arrays."""

import itertools
import pickle

import nibabel
import numpy as np
import pytest
import SimpleITK
from mask_files import dice, refusal, save_volume, score, values
from support import cli

from workbench.formats.rasters import read_layers, read_raster
from workbench.messages import UserError
from workbench.scoring.aligning import read_pair

AFFINE = np.array([[-0.7, 0, 0, 10], [0, -1.2, 0, 20], [0, 0, 3, 5], [0, 0, 0, 1]])
TRUTH = np.zeros((14, 12, 10), np.uint8)
TRUTH[2:7, 1:5, 2:5] = 1
GUESS = np.roll(TRUTH, (1, 2, 1), (0, 1, 2))
EXPECTED = {"1": pytest.approx(dice(TRUTH, GUESS))}
METRICS = "dice,hd,specificity"


def mirrored(affine, axis):
    turn = np.eye(4)
    turn[axis, axis], turn[axis, 3] = -1, TRUTH.shape[axis] - 1
    return affine @ turn


def save_both(path, voxels, qform, sform, codes=(1, 2)):
    image = nibabel.Nifti1Image(voxels, None)
    image.set_qform(qform, codes[0])
    image.set_sform(sform, codes[1])
    image.to_filename(path)
    return path


def save_nrrd(path, voxels, *more, start=(0, 0, 0), segments=()):
    layered = voxels.ndim == 4
    origin = np.multiply(start, (0.7, 1.2, 3)) + np.array([-10, -20, 5])
    lines = [
        "NRRD0005\ntype: uint8\nencoding: raw",
        f"dimension: {voxels.ndim}\nspace: left-posterior-superior",
        "sizes: " + " ".join(map(str, voxels.shape)),
        f"space directions: {'none ' * layered}(0.7,0,0) (0,1.2,0) (0,0,3)",
        f"kinds: {'list ' * layered}domain domain domain",
        "space origin: ({},{},{})".format(*origin),
        *more,
    ]
    for at, segment in enumerate(segments):
        lines += map("Segment{}_{}:={}".format, [at] * 3, ["Name", "LabelValue", "Layer"], segment)
    path.write_bytes("\n".join([*lines, "\n"]).encode() + voxels.tobytes("F"))
    return path


@pytest.mark.parametrize(
    "sform", [mirrored(AFFINE, 1), AFFINE + np.eye(4, k=3)], ids=["mirrored", "moved"]
)
@pytest.mark.parametrize("codes", [(1, 1), (1, 2), (0, 0)])
def test_a_prediction_may_follow_either_transform(tmp_path, sform, codes):
    truth = save_both(tmp_path / "truth.nii", TRUTH, AFFINE, sform, codes)
    by_itk = SimpleITK.GetImageFromArray(GUESS.T)
    by_itk.CopyInformation(SimpleITK.ReadImage(truth))
    SimpleITK.WriteImage(by_itk, tmp_path / "itk.nii")
    save_volume(tmp_path / "nibabel.nii", GUESS, nibabel.load(truth).affine)
    for guess in tmp_path / "itk.nii", tmp_path / "nibabel.nii":
        assert values(score(truth, guess)) == values(score(guess, truth)) == EXPECTED


def test_what_fits_both_transforms_otherwise_needs_same_grid(tmp_path):
    truth = save_both(tmp_path / "truth.nii", TRUTH, AFFINE, mirrored(AFFINE, 1))
    guess = save_volume(tmp_path / "guess.nii", GUESS, mirrored(AFFINE, 0))
    message = refusal(score(truth, guess))
    assert "qform and sform" in message and "--same-grid" in message
    assert values(score(truth, guess, "--same-grid")) == EXPECTED
    short = save_volume(tmp_path / "short.nii", GUESS[1:], AFFINE)
    assert "equal shapes" in refusal(score(truth, short, "--same-grid"))


def cropped(path, voxels, turns=((0, 1), (1, 1), (2, 1))):
    box = tuple(slice(each.min(), each.max() + 1) for each in voxels.nonzero())
    nibabel.Nifti1Image(voxels, AFFINE).slicer[box].as_reoriented(turns).to_filename(path)
    return path


@pytest.mark.parametrize("turns", [[(0, 1), (1, 1), (2, 1)], [(2, -1), (0, 1), (1, -1)]])
def test_a_cropped_mask_scores_as_the_whole_one(tmp_path, turns):
    truth = save_volume(tmp_path / "truth.nii", TRUTH, AFFINE)
    guess = save_volume(tmp_path / "guess.nii", GUESS, AFFINE)
    pairs = [
        (truth, guess),
        (truth, cropped(tmp_path / "p.nii", GUESS, turns)),
        (cropped(tmp_path / "r.nii", TRUTH, turns), guess),
    ]
    whole, *others = (values(score(*pair, metrics=METRICS), "metric") for pair in pairs)
    assert others == [pytest.approx(whole)] * 2
    assert "origin" in refusal(score(tmp_path / "r.nii", tmp_path / "p.nii"))


def test_a_run_on_a_cropped_reference_is_rescored(tmp_path):
    pair = cropped(tmp_path / "r.nii", TRUTH), save_volume(tmp_path / "p.nii", GUESS, AFFINE)
    store = tmp_path / "store"
    results = score(*pair, "--into", store, "--arm", "a"), cli("rescore", store, "--metrics", "hd")
    assert [each.status for each in results] == [0, 0], results


def test_cropped_segments_return_to_the_grid_that_they_were_drawn_on(tmp_path):
    numbers = ";".join(map(str, [*AFFINE.ravel(), 0, 13, 0, 11, 0, 9]))
    told = f"Segmentation_ConversionParameters:=a|1|b&Reference image geometry|{numbers};|c&"
    named = {"segments": [("liver", 1, 0)]}
    truth = save_nrrd(tmp_path / "r.nrrd", TRUTH[2:7, 1:5, 2:5], told, start=(2, 1, 2), **named)
    guess = save_nrrd(tmp_path / "p.nrrd", GUESS[3:8, 3:7, 3:6], start=(3, 3, 3), **named)
    reference, prediction = read_pair(truth, guess)
    assert np.array_equal(reference.values, TRUTH) and np.array_equal(prediction.values, GUESS)
    assert values(score(guess, truth)) == {"liver": EXPECTED["1"]}


def test_segments_pair_by_name_in_any_layer(tmp_path):
    spot = np.zeros_like(TRUTH)
    spot[3:5, 2:4, 3] = 1
    layers, old = np.stack([TRUTH * 2, spot]), np.stack([spot, GUESS])
    truth = save_nrrd(tmp_path / "r.nrrd", layers, segments=[("Leber", 2, 0), ("Hämatom", 1, 1)])
    guess = save_nrrd(tmp_path / "p.nrrd", old, segments=[("Hämatom",), ("Leber",)])
    assert values(score(truth, guess)) == {"Leber": EXPECTED["1"], "Hämatom": 1}
    with pytest.raises(UserError, match="Hämatom overlaps Leber"):
        read_raster(truth)


@pytest.mark.parametrize(("unit", "size"), [("microns", 1e-3), ("µm", 1e-3), ("cm", 10), ("", 1)])
def test_an_nrrd_is_brought_to_millimetres(tmp_path, unit, size):
    path = save_nrrd(tmp_path / "a.nrrd", TRUTH, "space units: " + f'"{unit}" ' * 3)
    assert np.allclose(read_raster(path).geometry.affine[:3], AFFINE[:3] * size)


@pytest.mark.parametrize("unit", ["inch", "micro metre", "a.u.", "pixel"])
def test_an_nrrd_in_an_unknown_unit_is_not_taken_for_millimetres(tmp_path, unit):
    path = save_nrrd(tmp_path / "a.nrrd", TRUTH, f'space units: "mm" "mm" "{unit}"')
    assert f"gives its spacing in '{unit}'" in refusal(score(path, path))


def test_an_nrrd_in_pixels_of_size_one_has_no_spacing(tmp_path):
    header = "NRRD0005\ntype: uint8\ndimension: 3\nsizes: 1 1 1\nspacings: 1 1 1\nencoding: raw\n"
    (tmp_path / "a.nrrd").write_bytes(f'{header}units: "pixel" "pixel" "pixel"\n\n\0'.encode())
    assert read_raster(tmp_path / "a.nrrd").geometry.is_placeholder


@pytest.mark.parametrize(
    ("name", "header"),
    [
        (
            "blank.nrrd",
            "NRRD0005\ntype: uint8\ndimension: 3\nsizes: 1 1 1\nspacings: 0.002 3 4\n"
            'units: "" "um" "um"\nencoding: raw\n\n',
        ),
        (
            "a.nrrd",
            "NRRD0005\ntype: uint8\ndimension: 3\nsizes: 1 1 1\nspacings: 2 3 4\n"
            'units: "um" "um" "um"\nencoding: raw\n\n',
        ),
        (
            "a.mha",
            "NDims = 3\nDimSize = 1 1 1\nElementSpacing = 2 3 4\nDistanceUnits = um\n"
            "ElementType = MET_UCHAR\nElementDataFile = LOCAL\n",
        ),
    ],
)
def test_units_by_axis_count_too(tmp_path, name, header):
    (tmp_path / name).write_bytes(header.encode() + bytes(1))
    assert read_raster(tmp_path / name).geometry.spacing == (0.002, 0.003, 0.004)


@pytest.mark.parametrize("kind", ["identity.nii", "none.nii", "none.nrrd"])
def test_spacing_is_given_only_where_the_header_has_none(tmp_path, kind):
    for side, voxels in ("r", TRUTH), ("p", np.roll(TRUTH, 1, 2)):
        if kind == "none.nrrd":
            SimpleITK.WriteImage(SimpleITK.GetImageFromArray(voxels.T), tmp_path / f"{side}{kind}")
        else:
            affine = None if kind == "none.nii" else np.eye(4)
            nibabel.Nifti1Image(voxels, affine).to_filename(tmp_path / f"{side}{kind}")
    pair, given = (tmp_path / f"r{kind}", tmp_path / f"p{kind}"), ("--spacing", "1,1,2.5")
    assert values(score(*pair, *given, metrics="hd")) == {"1": 2.5}
    own = save_volume(tmp_path / "own.nii", TRUTH, AFFINE)
    assert "0.7 x 1.2 x 3 mm" in refusal(score(own, own, *given))


@pytest.mark.parametrize("order", list(itertools.permutations(range(3)))[::2])
@pytest.mark.parametrize("reoriented", [False, True])
def test_nnunet_s_array_takes_the_axes_of_its_partner(tmp_path, order, reoriented):
    maps = np.random.default_rng(0).random((*TRUTH.shape, 2), np.float32)
    image = nibabel.Nifti1Image(maps, AFFINE[:, [*order, 3]])
    like = read_raster(save_volume(tmp_path / "a.nii", TRUTH, image.affine)).grid
    seen = nibabel.as_closest_canonical(image) if reoriented else image
    np.savez(tmp_path / "a.npz", probabilities=np.asarray(seen.dataobj).T)
    facts = {"reoriented_affine" if reoriented else "original_affine": None}
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"nibabel_stuff": facts}))
    assert np.array_equal(read_layers(tmp_path / "a.npz", like=like).values, maps)
