"""One case as pictures: its image, and over it the masks and their errors."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.colors import to_rgb
from PIL import Image

from workbench.analysis.examples import Example, SharedExample
from workbench.analysis.panel import Panel
from workbench.data.labels import Labels
from workbench.formats.geometry import Geometry
from workbench.messages import UserError
from workbench.report.figures import style
from workbench.scoring.replay import CaseArrays, Replay
from workbench.store.record import Run

RIGHT, MISSED, EXTRA = 1, 2, 4  # bits of an error map
SWAPPED = MISSED | EXTRA
ERRORS = {
    RIGHT: ("right", "#c8c8c8"),
    MISSED: ("missed", style.SKY),
    EXTRA: ("extra", style.VERMILION),
    SWAPPED: ("wrong structure", "#F0E442"),
}
IGNORED = "ignored", "#6a3d9a"
# None has the hue of an error.
STRUCTURES = [
    *("#44BB99", "#FF8FAB", "#BBCC33", "#9F8FEF", "#C49C6B", "#B8F0E0", "#C2379B"),
    *("#228833", "#FFD9C0", "#3F51B5", "#8C6D31", "#E3C0FF", "#007C80", "#8B1E3F"),
]
OPACITY, DIMMED = 0.7, 0.55  # of a mask over the image, and of the image under the errors
LONGEST_SIDE = 1024  # pixels
THICK = 1.5  # times the finest spacing
PLANES = "sagittal", "coronal", "axial"
Shown = dict[str, tuple[str, bool]]  # by heading: a layer, and whether it holds errors


@dataclass(frozen=True)
class CaseView:
    pictures: dict[str, np.ndarray]  # red, green and blue pixels of one shape, by heading
    structures: dict[str, str]  # the colours of those in view
    errors: dict[str, str]  # likewise
    shape: float  # height over width, in millimetres where the pixels have a size
    where: str = ""  # which slice of a volume

    def key(self, renamed: Mapping[str, str]) -> dict[str, str]:
        """The structures' colours, under the names to show."""
        return {
            renamed.get(name, f"label {name}" if name.isdigit() else name): colour
            for name, colour in self.structures.items()
        }


def example_view(replay: Replay, panel: Panel, example: Example) -> CaseView:
    runs = filter(None, (example.run, example.baseline_run))
    parts = [_arrays(replay, panel, run, example.case) for run in runs]
    return case_view(*parts, structures=_structures(panel))


def shared_view(replay: Replay, panel: Panel, example: SharedExample, show: str) -> CaseView:
    """Each arm's errors or prediction, on one slice. The headings number the arms."""
    names, shown = _structures(panel), {}
    layers: dict[str, np.ndarray] = {}
    wrong: np.ndarray | int = 0
    for n, run in enumerate(example.runs):
        own, arrays = _layers(_arrays(replay, panel, run, example.case), names)
        if not layers or arrays.image is not None:
            case = arrays
        layers = own | layers | {str(n): own[show]}
        layers["errors"] = layers["errors"] | own["errors"]  # the crop holds what any arm drew
        wrong = wrong + (own["errors"] > RIGHT).astype(np.uint8)
        shown[str(n)] = str(n), show == "errors"
    return _view(layers, np.asarray(wrong), case, case.image, names, shown)


def _arrays(replay: Replay, panel: Panel, run: Run, case: str) -> Iterable[CaseArrays]:
    # An outside arm's test cases stand in for cv.
    split = panel.split if (panel.split, case) in replay.open(run).cases else "test"
    return replay.arrays(run, case, split)


def _structures(panel: Panel) -> list[str]:
    return sorted(panel.rows["structure"].unique(), key=lambda n: n.zfill(9) * n.isdigit())


def case_view(
    parts: Iterable[CaseArrays],
    baseline: Iterable[CaseArrays] | None = None,
    *,
    structures: Sequence[str] = (),
) -> CaseView:
    """With a baseline, its errors stand in for the prediction. `structures` fixes the colours."""
    names = list(structures)
    layers, case = _layers(parts, names)
    image, change = case.image, layers["errors"] > RIGHT
    shown = {"prediction": ("prediction", False), "errors": ("errors", True)}
    if baseline is not None:
        theirs, other = _layers(baseline, names)
        image = other.image if image is None else image
        layers["prediction"] = theirs["errors"]
        change = change != (theirs["errors"] > RIGHT)
        shown = {"baseline's errors": ("prediction", True), "arm's errors": ("errors", True)}
    return _view(layers, change, case, image, names, shown)


def _view(
    layers: dict[str, np.ndarray],
    change: np.ndarray,
    case: CaseArrays,
    image: np.ndarray | None,
    names: list[str],
    shown: Shown,
) -> CaseView:
    if image is not None:
        is_colour = image.ndim == 3 and image.shape[-1] == 3
        layers["image"] = image if is_colour else image[..., 0]
    spacing, where = case.spacing or (1.0,) * change.ndim, ""
    if change.ndim == 3:
        layers, spacing, where = _slice(layers, change, spacing, case.geometry)
    high, wide = layers["errors"].shape
    return _painted(layers, names, shown, high * spacing[0] / (wide * spacing[1]), where)


def _layers(
    parts: Iterable[CaseArrays], names: list[str]
) -> tuple[dict[str, np.ndarray], CaseArrays]:
    """Join a case's files. The masks come to number their structures from 1, as `names` does."""
    layers: dict[str, np.ndarray] = {}
    for part in parts:
        shape = part.reference.shape
        keys = "reference", "prediction", "errors", "ignored"
        layers = layers or {key: np.zeros(shape, np.uint16) for key in keys}
        if shape != layers["errors"].shape:
            raise UserError("A case's structures lie on different grids, so it has no one picture.")
        marked = np.nonzero((part.reference != 0) | (part.prediction != 0))
        masks = part.reference[marked], part.prediction[marked]
        values, places = np.unique(masks, return_inverse=True)
        truth, drawn = places.reshape(2, -1)
        numbers, errors = _look_up_tables(part.labels, values.tolist(), names)
        for key, own in ("reference", numbers[truth]), ("prediction", numbers[drawn]):
            layers[key][marked] = np.where(own > 0, own, layers[key][marked])
        layers["errors"][marked] |= errors[truth, drawn]
        if part.ignored is not None:
            layers["ignored"] |= part.ignored
    layers["errors"][layers["errors"] > RIGHT] &= SWAPPED  # where structures overlap, errors show
    return layers, part


def _look_up_tables(
    labels: Labels, values: list[int], names: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Each value's smallest structure, and the errors of each pair of true and predicted values."""
    strays = {value: str(value) for value in values if value and value not in labels.names}
    scored = {name: np.isin(values, own) for own, name in (labels.structures | strays).items()}
    names += [name for name in scored if name not in names]
    numbers, errors = np.zeros(len(values), np.uint16), np.zeros((len(values),) * 2, np.uint16)
    for name, drawn in sorted(scored.items(), key=lambda each: -each[1].sum()):
        numbers[drawn], truth = names.index(name) + 1, drawn[:, None]
        for kind, pairs in (RIGHT, truth & drawn), (MISSED, truth > drawn), (EXTRA, truth < drawn):
            errors[pairs] |= kind
    return numbers, errors


def _slice(
    volumes: dict[str, np.ndarray],
    change: np.ndarray,
    spacing: Sequence[float],
    geometry: Geometry | None,
) -> tuple[dict[str, np.ndarray], tuple[float, ...], str]:
    """The slice with most `change`: one as it was scanned if they are thick, or else an axial."""
    directions = geometry.directions if geometry else np.eye(3)
    along = np.abs(directions).argmax(axis=0).tolist()  # the body's axis for each of the file's
    placed = bool(geometry and geometry.placed) and len(set(along)) == 3
    along = along if placed else [0, 1, 2]
    # A radiologist's view runs to the patient's left, back and feet.
    flipped = [n for n in range(3) if placed and directions[along[n], n] > 0]
    thick = [step if step > THICK * min(spacing) else 0 for step in spacing]
    axis = max(range(3), key=lambda n: (change.shape[n] == 1, round(thick[n], 3), along[n]))
    others = tuple(n for n in range(3) if n != axis)
    counts = [np.count_nonzero(each, axis=others) for each in (volumes["reference"], change)]
    place = int(np.lexsort(counts)[-1])

    def plane(volume: np.ndarray) -> np.ndarray:
        slab = np.flip(volume.take([place], axis), tuple(flipped)).transpose(np.argsort(along))
        return slab.squeeze(along[axis]).T  # the first axis runs across the page

    planes = {key: plane(volume) for key, volume in volumes.items()}
    across, down = (spacing[along.index(n)] for n in range(3) if n != along[axis])
    rows, columns = np.nonzero(planes["errors"] | planes["prediction"])
    if len(rows):  # a square around what is drawn, with as much again for its surroundings
        reach = max((np.ptp(rows) + 8) * down, (np.ptp(columns) + 8) * across)
        window = _around(rows, reach / down), _around(columns, reach / across)
        planes = {key: each[window] for key, each in planes.items()}
    where = f"{PLANES[along[axis]]} " * placed + f"slice {place + 1} of {len(counts[0])}"
    return planes, (down, across), where


def _around(places: np.ndarray, reach: float) -> slice:
    middle = (places.min() + places.max() + 1) / 2
    return slice(max(0, round(middle - reach)), round(middle + reach))


def _painted(
    planes: dict[str, np.ndarray], names: list[str], shown: Shown, shape: float, where: str
) -> CaseView:
    has_image = "image" in planes
    image = _displayable(planes["image"] if has_image else np.zeros(planes["errors"].shape))
    grey = np.broadcast_to(image.mean(axis=2, keepdims=True), image.shape)
    structures: dict[int, tuple[str, str]] = {}
    errors: dict[int, tuple[str, str]] = {}

    def paint(key: str, of_errors: bool) -> np.ndarray:
        pixels = grey * (DIMMED if of_errors else 1.0)
        _tint(pixels, planes["ignored"] > 0, IGNORED[1], 0.5)
        for n in filter(None, np.unique(planes[key]).tolist()):
            if of_errors:
                errors[n] = ERRORS[n]
            else:
                structures[n] = names[n - 1], STRUCTURES[(n - 1) % len(STRUCTURES)]
            colour = (errors if of_errors else structures)[n][1]
            _tint(pixels, planes[key] == n, colour, OPACITY if has_image and not of_errors else 1)
        return pixels

    pictures = {"image": image} if has_image else {}
    pictures["reference"] = paint("reference", False)
    pictures |= {heading: paint(*layer) for heading, layer in shown.items()}
    return CaseView(
        {heading: _shrunk(pixels) for heading, pixels in pictures.items()},
        dict(structures[n] for n in sorted(structures)),
        dict([errors[n] for n in sorted(errors)] + [IGNORED] * bool(planes["ignored"].any())),
        shape,
        where,
    )


def _tint(pixels: np.ndarray, region: np.ndarray, colour: str, opacity: float) -> None:
    pixels[region] += opacity * (np.multiply(to_rgb(colour), 255) - pixels[region])


def _displayable(image: np.ndarray) -> np.ndarray:
    """Grey images are stretched, since few of them fill their type's range."""
    if image.ndim == 2 or image.dtype != np.uint8:
        low, high = np.percentile(image, [0.5, 99.5])
        image = 255 * np.clip((image - low) / (high - low or 1), 0, 1)
    return np.broadcast_to(np.atleast_3d(image).astype(np.float32), (*image.shape[:2], 3))


def _shrunk(pixels: np.ndarray) -> np.ndarray:
    """Averaging, so that a thin vessel fades and does not break."""
    picture = Image.fromarray(pixels.round().astype(np.uint8))
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.BOX)
    return np.asarray(picture)
