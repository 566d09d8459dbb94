"""Recording a run that was trained in the user's own Python."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from workbench.data.labels import WHITES, declare_labels
from workbench.data.pairing import name_files
from workbench.files import array_digest, replacing, value_digest
from workbench.formats.geometry import Geometry
from workbench.formats.images import write_labels
from workbench.formats.masks import as_mask
from workbench.formats.rasters import Raster, mask_dimensions
from workbench.formats.volumes import write_volume
from workbench.messages import UserError, note, some
from workbench.metrics.catalogue import DEFAULT_METRICS, parse_metrics
from workbench.scoring.case_files import FilePair, Pairing
from workbench.scoring.finding import cases_of
from workbench.scoring.from_files import Destination, record_files
from workbench.scoring.pairs import ScoreOptions
from workbench.scoring.workers import map_cases
from workbench.store.layout import LOCAL
from workbench.store.record import Run
from workbench.store.writing import create_store
from workbench.trainers.history import as_history, read_history

Place = str | PathLike[str]


class _Pair(NamedTuple):
    case: str
    structure: str | None  # named where the arrays are this structure's channel
    reference: Any  # a file or an array
    prediction: Any


def record(
    store: Place,
    arm: str,
    references: Place | Mapping[Any, Any],
    predictions: Place | Mapping[Any, Any],
    *,
    seed: int,
    fold: str | int | None = None,
    split: str | None = None,
    settings: Mapping[str, Any] | None = None,
    history: Any = None,
    metrics: str | Iterable[str] = DEFAULT_METRICS,
    labels: Mapping[Any, Any] | str | None = None,
    ignore: int | None = None,
    spacing: Sequence[float] | None = None,
    threshold: float | None = None,
) -> Run:
    """Score one run's predictions, and store them as a run of `arm`.

    `references` and `predictions` are each a folder, or an array or a file by each case's name.
    A prediction holds labels, probabilities, or a first axis of each class's probabilities. Where
    structures overlap, both have a first axis with a channel for each one that `labels` names.
    With a `fold`, the predicted cases are those that it held out. `history` is a table or a CSV
    file with any of step, epoch, loss and val_dice. The keywords from `metrics` on are those of
    `measure`.
    """
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise UserError(f"seed is {seed!r}. It must be a whole number from 0.")
    if split not in (None, *(("val", "test") if fold is None else ("cv",))):
        raise UserError(f"split is {split!r}. It must be val or test, or be left out with a fold.")
    home = Path(store).expanduser()
    flat = spacing is not None and len(spacing) == 2  # a picture's rows run along y
    sizes = None if spacing is None else tuple(map(float, spacing))[:: -1 if flat else 1]
    declared = declare_labels(labels, ignore)
    options = ScoreOptions(parse_metrics(metrics), declared, threshold=threshold, spacing=sizes)
    into = Destination(
        home, arm, int(seed), split=split, settings=_plain(settings), history=_table(history)
    )
    with TemporaryDirectory() as scratch:
        if isinstance(references, Mapping) or isinstance(predictions, Mapping):
            truths, guesses = _by_case(references), _by_case(predictions)
            _refuse_unpaired(truths, guesses, whole=fold is None)
            pairs = _pairs({case: (truths[case], guesses[case]) for case in guesses}, options)
            cases = map_cases(partial(_as_files, home, Path(scratch), options), pairs)
            arrays = not all(map(_is_file, [*truths.values(), *guesses.values()]))
            options = replace(options, same_grid=arrays)
        else:
            pairing = Pairing(only_predicted=fold is not None)
            cases = cases_of(Path(references), [Path(predictions)], pairing, options)
        if fold is not None:
            cases = [replace(files, split="cv", fold=str(fold)) for files in cases]
        (run,), scored = record_files(cases, options, into)
    for line in scored.notes:
        note(line)
    return run


def _is_file(given: object) -> bool:
    return isinstance(given, str | PathLike)


def _by_case(given: Any) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return {str(case): each for case, each in given.items()}
    if not (_is_file(given) and Path(given).is_dir()):
        raise UserError(f"{str(given)[:60]} is neither a folder nor a dict of arrays by case.")
    return name_files(Path(given))


def _refuse_unpaired(truths: Mapping[str, Any], guesses: Mapping[str, Any], whole: bool) -> None:
    if strange := [case for case in guesses if case not in truths]:
        raise UserError(f"There is no reference for {some(strange)}. Name each case alike in both.")
    if (lacking := [case for case in truths if case not in guesses]) and whole:
        raise UserError(f"There is no prediction for {some(lacking)}. Predict every reference.")
    if not guesses:
        raise UserError("There are no predictions to record.")


def _array(given: Any, what: str, dims: Sequence[int]) -> np.ndarray:
    values = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)
    if values.dtype.kind not in "biuf" or values.ndim not in dims:
        axes = " or ".join(map(str, dims))
        raise UserError(f"{what} has the shape {values.shape}. Give numbers on {axes} axes.")
    if values.dtype == bool:
        return values.view(np.uint8)
    return values.astype(np.float32) if values.dtype == np.float16 else values


def _pairs(given: Mapping[str, tuple[Any, Any]], options: ScoreOptions) -> list[_Pair]:
    """One for each case or, if every reference has a channel a structure, for each channel."""
    names, pairs = list(options.labels.structures.values()), []
    for case, (truth, guess) in given.items():
        truth = truth if _is_file(truth) else _array(truth, f"The reference of {case}", (2, 3, 4))
        pairs.append(_Pair(case, None, truth, guess))
    if len(names) < 2 or not all(
        len(np.shape(truth)) > 2 and len(truth) == len(names) and _may_be_channels(truth, options)
        for _, _, truth, _ in pairs
    ):
        return pairs
    channels = []
    for case, _, truth, guess in pairs:
        if _is_file(guess) or np.shape(guess) != truth.shape:
            raise UserError(
                f"The reference of {case} has a channel for each of {some(names)}. Give its "
                f"prediction as an array of the same shape, {truth.shape}."
            )
        channels += [_Pair(case, name, truth[n, None], guess[n]) for n, name in enumerate(names)]
    return channels


def _may_be_channels(truth: np.ndarray, options: ScoreOptions) -> bool:
    if truth.ndim == 3 and len(options.spacing or ()) == 3:
        return False
    present = as_mask(Raster("A reference", truth), options.known).present
    return WHITES.issuperset(set(present) - set(options.labels.ignore))


def _looks_like_channels(truth: np.ndarray, axis: int) -> bool:
    """Far fewer of them than rows or columns, or else one-hot."""
    planes = np.moveaxis(truth, axis, 0)
    is_one_hot = all((np.count_nonzero(row, axis=0) == 1).all() for row in planes.swapaxes(0, 1))
    return is_one_hot or 3 * len(planes) <= min(planes.shape[1:])


def _label_map(case: str, truth: np.ndarray, options: ScoreOptions) -> np.ndarray:
    what = f"The reference of {case}"
    if truth.ndim > 2 and len(truth) == 1:
        truth = truth[0]
    elif truth.ndim == 4 or (
        truth.ndim == 3
        and any(_looks_like_channels(truth, axis) for axis in (0, -1))
        and _may_be_channels(truth, options)
    ):
        raise UserError(
            f"{what} has the shape {truth.shape}, which could have a channel for each class. If it "
            "is one-hot, give its argmax. If structures may overlap, put the channels first and "
            'name each: labels="1=disc,2=cup".'
            + " If it is a volume, give its voxel size: spacing=(1, 1, 3)."
            * (truth.ndim == 3)
        )
    return as_mask(Raster(what, truth), options.known).values


def _as_files(store: Path, scratch: Path, options: ScoreOptions, pair: _Pair) -> FilePair:
    case, structure, truth, guess = pair
    if not _is_file(truth):
        truth = _kept_reference(_label_map(case, truth, options), store, options)
    if not _is_file(guess):
        dims = mask_dimensions(Path(truth))
        values = _array(guess, f"The prediction for {case}", (dims, dims + 1))
        name = Path(case).name[:100] + (".npy" if dims == 2 else ".nii")
        guess = Path(mkdtemp(dir=scratch), name)
        if dims == 2:
            np.save(guess, values)
        else:
            write_volume(guess, np.moveaxis(values, 0, -1) if values.ndim > dims else values, None)
    return FilePair(case, structure, Path(truth), Path(guess))


def _kept_reference(values: np.ndarray, store: Path, options: ScoreOptions) -> Path:
    """An array is kept beside the records, where `rescore` and the figures find it later."""
    name = value_digest([array_digest(values), options.spacing])[:24]
    path = store / LOCAL / "references" / (name + (".png" if values.ndim == 2 else ".nii.gz"))
    if not path.exists():
        create_store(store)
        path.parent.mkdir(exist_ok=True)
        sizes = options.spacing if options.spacing and len(options.spacing) == 3 else (1, 1, 1)
        with replacing(path) as draft:
            write_labels(draft, values, Geometry(np.diag([*sizes, 1.0])))
    return path


def _plain(settings: Mapping[str, Any] | None) -> dict[str, Any]:
    """Flat, as JSON holds them, and without what differs between an arm's runs."""

    def simple(value: Any) -> Any:
        if isinstance(value, Mapping | Sequence):
            return dict(value) if isinstance(value, Mapping) else list(value)
        if isinstance(value, PathLike):
            return fspath(value)
        if hasattr(value, "tolist"):
            return value.tolist()
        return getattr(value, "__name__", type(value).__name__)  # its repr may hold an address

    nested = json.loads(json.dumps(settings or {}, default=simple))
    flat = pd.json_normalize(nested).to_dict("records")[0] if nested else {}
    return {key: v for key, v in flat.items() if key.rpartition(".")[2] not in ("seed", "fold")}


def _table(history: Any) -> pd.DataFrame | None:
    if _is_file(history) and not Path(history).is_file():
        raise UserError(f"history: {history} is not a file. Check the path.")
    rows = read_history(Path(history)) if _is_file(history) else as_history(pd.DataFrame(history))
    return pd.DataFrame(rows) if rows else None
