"""DICOM series, SEG and RTSTRUCT, against what other libraries write and read."""

import cv2
import numpy as np
import pytest
import SimpleITK
from data_sets import load
from mask_files import dice, refusal, save_volume, score, values
from matplotlib.path import Path as Outline
from support import cli

from workbench.formats.contours import fill_contours
from workbench.formats.extensions import is_series
from workbench.formats.fitting import fit
from workbench.formats.geometry import Grid
from workbench.formats.images import read_image
from workbench.formats.rasters import read_layers, segment_names
from workbench.messages import UserError

pydicom = pytest.importorskip("pydicom")
highdicom = pytest.importorskip("highdicom")

SECRETS = {
    "PatientName": "Zyxwort^Quillon",
    "PatientID": "90817263",
    "PatientBirthDate": "19470203",
    "AccessionNumber": "ACC55512",
}
LPS = np.array([[0.7, 0, 0, -10], [0, 0.9, 0, 20], [0, 0, 2.5, -30], [0, 0, 0, 1]])
RAS = np.diag([-1, -1, 1, 1]) @ LPS
LIVER, TUMOUR = np.zeros((2, 20, 16, 8), bool)
LIVER[3:15, 2:12, 2:6], TUMOUR[6:9, 5:8, 3:5] = True, True
MOVED = np.roll(LIVER, (2, 1), (0, 2))
SCAN = np.random.default_rng(0).integers(0, 2000, LIVER.shape, np.int16)


def dataset(kind, modality, **tags):
    made = pydicom.Dataset()
    made.file_meta = pydicom.dataset.FileMetaDataset()
    made.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    study = {"StudyInstanceUID": "1.2.3", "StudyID": "1", "StudyDate": "20200101", "StudyTime": ""}
    made.update(SECRETS | study | {"PatientSex": "O", "FrameOfReferenceUID": "1.2.4"} | tags)
    made.SOPClassUID, made.SOPInstanceUID = kind, pydicom.uid.generate_uid()
    made.Modality = modality
    return made


def item(**tags):
    made = pydicom.Dataset()
    made.update(tags)
    return made


def write(path, made):
    path.parent.mkdir(parents=True, exist_ok=True)
    made.save_as(path, enforce_file_format=True)
    return path


def slices(volume=SCAN, intercept=-1024):
    for z in range(volume.shape[2]):
        made = dataset(
            pydicom.uid.CTImageStorage,
            "CT",
            SeriesInstanceUID="1.2.5",
            ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
            ImagePositionPatient=list((LPS @ [0, 0, z, 1])[:3]),
            PixelSpacing=[0.9, 0.7],
            SliceThickness=2.5,
            RescaleSlope=1,
            RescaleIntercept=intercept,
        )
        made.set_pixel_data(np.ascontiguousarray(volume[..., z].T, np.int16), "MONOCHROME2", 16)
        yield made


def save_series(folder, *arguments, suffix=".dcm"):
    for z, made in enumerate(slices(*arguments)):
        write(folder / f"{z * 3 % 8}{suffix}", made)  # out of order
    return folder


def save_segmentation(path, kind="BINARY", **structures):
    code = pydicom.sr.codedict.codes.SCT.Organ
    described = [
        highdicom.seg.SegmentDescription(number, name, code, code, "MANUAL")
        for number, name in enumerate(structures, 1)
    ]
    pixels = np.stack([each.T for each in structures.values()], -1)
    made = highdicom.seg.Segmentation(
        list(slices()), pixels, kind, described, "1.2.6", 1, "1.2.7", 1, "a", "b", "c", "d"
    )
    return write(path, made)


def save_contours(path, **structures):
    """Traced through the outer pixels' centres, with millimetres rounded."""

    def traced(mask):
        for z in range(mask.shape[2]):
            plane = np.ascontiguousarray(mask[..., z].T, np.uint8)
            for points in cv2.findContours(plane, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
                placed = [(LPS @ [x, y, z, 1])[:3].round(2) for x, y in points[:, 0]]
                yield item(ContourGeometricType="CLOSED_PLANAR", ContourData=[*np.ravel(placed)])

    drawn = {name: list(traced(mask)) for name, mask in structures.items()}
    drawn["isocentre"] = [item(ContourGeometricType="POINT", ContourData=[0, 0, 0.3])]
    study = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID="1.2.5")])
    made = dataset(
        pydicom.uid.RTStructureSetStorage,
        "RTSTRUCT",
        SeriesInstanceUID="1.2.8",
        ReferencedFrameOfReferenceSequence=[item(RTReferencedStudySequence=[study])],
        StructureSetROISequence=[item(ROINumber=n, ROIName=name) for n, name in enumerate(drawn)],
        ROIContourSequence=[
            item(ReferencedROINumber=n, ContourSequence=each)
            for n, each in reversed([*enumerate(drawn.values())])
        ],
    )
    return write(path, made)


@pytest.fixture
def home(tmp_path):
    """Deep enough that no other test's series lies a folder away."""
    return tmp_path / "data" / "case"


@pytest.mark.parametrize("suffix", [".dcm", ""])
def test_a_series_reads_as_itk_reads_it(home, suffix):
    save_contours(home / "structures.dcm", liver=LIVER)
    assert is_series(save_series(home, suffix=suffix))
    scan = read_image(home)
    assert np.array_equal(scan.values[..., 0], SCAN - 1024)
    files = SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(home), "1.2.5")
    SimpleITK.WriteImage(SimpleITK.ReadImage(files), home.parent / "itk.nii")
    assert np.allclose(scan.geometry.affine, read_image(home.parent / "itk.nii").geometry.affine)


def test_one_frame_is_a_picture(home):
    scan = read_image(save_series(home) / "0.dcm")
    assert scan.geometry is None and np.array_equal(scan.values[..., 0], SCAN[..., 0].T - 1024)


def test_a_series_with_a_gap_is_refused(home):
    (save_series(home) / "1.dcm").unlink()
    with pytest.raises(UserError, match="evenly spaced"):
        read_image(home)


def test_a_series_of_labels_is_a_mask(home):
    guess = save_volume(home.parent / "guess.nii", MOVED.astype(np.uint8), RAS)
    assert values(score(save_series(home, LIVER, 0), guess)) == {"1": dice(LIVER, MOVED)}


@pytest.mark.parametrize("beside", [False, True])
@pytest.mark.parametrize("save", [save_segmentation, save_contours])
def test_structures_score_as_their_voxels(home, save, beside):
    if beside:
        save_series(home.parent / "ct")
    file = save(home / "truth.dcm", liver=LIVER)
    volume = save_volume(home / "guess.nii", MOVED.astype(np.uint8), RAS)
    plain = save_volume(home / "truth.nii", LIVER.astype(np.uint8), RAS)
    for ours, theirs in ((file, volume), (plain, volume)), ((volume, file), (volume, plain)):
        found, expected = (
            score(*each, metrics="dice,hd").frame["value"] for each in (ours, theirs)
        )
        assert found.tolist() == pytest.approx(expected.tolist())


@pytest.mark.parametrize("one", [save_segmentation, save_contours])
@pytest.mark.parametrize("other", [save_segmentation, save_contours])
def test_overlapping_structures_pair_by_name(home, one, other):
    save_series(home / "ct")
    truth = one(home / "truth.dcm", liver=LIVER, tumour=TUMOUR)
    guess = other(home / "guess.dcm", tumour=TUMOUR, liver=MOVED)
    assert segment_names(truth) == ("liver", "tumour")
    assert values(score(truth, guess)) == {"liver": dice(LIVER, MOVED), "tumour": 1}


@pytest.mark.parametrize("kind", ["BINARY", "LABELMAP", "FRACTIONAL", "contours"])
def test_structures_come_onto_the_grid_of_their_image(home, kind):
    drawn = {"shell": LIVER & ~TUMOUR, "core": TUMOUR}
    scan, path = read_image(save_series(home / "ct")), home / "a.dcm"
    save_contours(path, **drawn) if kind == "contours" else save_segmentation(path, kind, **drawn)
    grid = Grid("ct", SCAN.shape, scan.geometry)
    mask = fit(read_layers(path, None, grid, whole=True), grid).flattened({1: "core", 2: "shell"})
    assert np.array_equal(mask.values, TUMOUR + 2 * drawn["shell"])


def test_a_fractional_segmentation_keeps_its_probabilities(home):
    path = save_segmentation(home / "a.dcm", "FRACTIONAL", liver=0.4 * LIVER + 0.4 * TUMOUR)
    assert np.unique(read_layers(path).structure("liver").values) == pytest.approx([0, 0.4, 0.8])


@pytest.mark.parametrize(
    ("shape", "steps", "words"),
    [
        ((20, 16, 16), [1, 1, 0.5, 1], "further apart"),
        ((20, 16, 8), [1, 1, 1.3, 1], "do not lie in the slices"),
        ((9, 16, 8), [1, 1, 1, 1], "reach beyond"),
    ],
)
def test_contours_are_not_filled_on_another_grid(home, shape, steps, words):
    truth = save_contours(home / "truth.dcm", liver=LIVER)
    guess = save_volume(home / "guess.nii", np.ones(shape, np.uint8), RAS * steps)
    assert words in refusal(score(truth, guess))
    assert "no grid" in refusal(score(truth, truth))


@pytest.mark.parametrize("seed", range(10))
def test_a_polygon_is_filled_as_matplotlib_fills_it(seed):
    random = np.random.default_rng(seed)
    points = random.integers(-3, 24, (9, 2)) + random.uniform(0.1, 0.9, (9, 2))
    contour = np.insert(points, seed % 3, 1, axis=1)
    shape = tuple(np.insert([20, 16], seed % 3, 2))
    (filled,) = fill_contours([[contour]], shape, clip=True)
    inside = Outline(points).contains_points(np.indices((20, 16)).reshape(2, -1).T)
    assert np.array_equal(filled.take(1, seed % 3).ravel(), inside)


def test_no_patient_tag_reaches_a_record_or_a_message(home, tmp_path):
    save_series(home / "ct")
    truth = save_contours(home / "truth" / "a.dcm", liver=LIVER, tumour=TUMOUR)
    guess = save_segmentation(home / "guess" / "a.dcm", liver=MOVED, tumour=TUMOUR)
    store = tmp_path / "store"
    results = [score(truth.parent, guess.parent, "--into", store, "--arm", "a")]
    results += [cli("rescore", store, "--metrics", "hd"), cli("verify", store)]
    assert [each.status for each in results] == [0, 0, 0], results
    guess.write_bytes(guess.read_bytes()[:-100])
    results.append(score(truth, guess))
    assert "damaged" in refusal(results[-1])
    for name in "RS.90817263.dcm", "Quillon_Zyxwort/a.dcm":
        results.append(score(save_segmentation(home / name, liver=LIVER), truth))
        assert "named after the patient" in refusal(results[-1])
    kept = b"".join(bytes(f) + f.read_bytes() for f in store.rglob("*") if f.is_file())
    said = "".join(each.out + each.err for each in results)
    for secret in "^".join(SECRETS.values()).split("^"):
        assert secret not in said and secret.encode() not in kept


@pytest.mark.parametrize("save", [save_segmentation, save_contours])
def test_series_and_their_structures_make_a_data_set(home, save):
    for case in range(5):
        save_series(home / "images" / f"case{case}", SCAN + case)
        save(home / "masks" / f"case{case}.dcm", liver=LIVER, tumour=TUMOUR)
    case = load(home, test_cases=1).cases[0]
    assert case.read_image().shape == (*SCAN.shape, 1) and np.allclose(case.geometry.affine, RAS)
    assert np.array_equal(case.read_classes() != 0, LIVER)
    assert read_layers(home / "masks" / "case0.dcm").shape == SCAN.shape
