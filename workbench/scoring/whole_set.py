"""What can be told only once every case has been read."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from workbench.formats.extensions import extension
from workbench.messages import UserError, count, some
from workbench.scoring.case_files import FilePair
from workbench.scoring.pairs import ScoredPair, ScoreOptions

Cases = Sequence[tuple[FilePair, ScoredPair]]


def probability_scales(cases: Cases, options: ScoreOptions) -> dict[int, int]:
    """The places of faint probability maps that passed for labels, with their true full scale."""

    def kind(files: FilePair) -> str:
        return extension(files.prediction or Path())

    brightest: dict[str, tuple[int, FilePair]] = {}
    for files, pair in cases:
        if (scale := pair.decoding.scale or 0) > brightest.get(kind(files), (0,))[0]:
            brightest[kind(files)] = scale, files
    scales = {}
    for place, (files, pair) in enumerate(cases):
        scale, example = brightest.get(kind(files), (0, files))
        if not scale or pair.decoding.scale == scale or pair.decoding.stored in ((), (scale,)):
            continue
        if len(pair.decoding.stored) == 1 and pair.decoding.labels and options.threshold is None:
            raise UserError(
                f"{example.prediction} holds probabilities up to {scale}, so the value "
                f"{pair.decoding.stored[0]} in {files.prediction} could be the foreground or a low "
                "probability. Save all predictions alike, or pass --threshold 0.5 to cut them all."
            )
        scales[place] = scale
    return scales


def check_set(cases: Cases, options: ScoreOptions) -> None:
    """Refuse a set whose predictions and references do not speak of the same things."""
    for files, pair in cases:
        if pair.reference_cut and not pair.labels.binary:
            raise UserError(
                f"{files.reference} has blurred edges, but the references hold the labels "
                f"{some(pair.labels.names)}. Save it again as whole labels, without smoothing."
            )
    pairs = [pair for _, pair in cases]
    marked = any(each.tp + each.fn for pair in pairs for each in pair.structures)
    if not marked and any(pair.extent.ignored and pair.reference_values for pair in pairs):
        raise UserError(
            "All that the references mark is ignored. Check --ignore and --within: in a black and "
            "white mask, 255 is the structure."
        )
    _require_probabilities(cases, options)
    predicted = {label for pair in pairs for label in pair.decoding.labels}
    wanted = {label for pair in pairs for label in pair.labels.names}
    if predicted and predicted.isdisjoint(wanted) and any(pair.reference_values for pair in pairs):
        stored = sorted({value for pair in pairs for value in pair.reference_values})
        raise UserError(
            f"The predictions hold the labels {some(sorted(predicted))} and the references "
            f"{some(stored)}, so every score would be 0. Number them alike or, if that is the true "
            "result, name them all with --labels."
        )
    maps = [(files, pair.decoding) for files, pair in cases if pair.decoding.scale]
    if not maps:
        return
    files, decoding = max(maps, key=lambda each: each[1].stored[-1:])
    top = max(decoding.stored, default=0)
    faint = (
        f"{files.prediction or 'The prediction'} looks like probabilities, but none passes {top} "
        f"of {decoding.scale}."
    )
    unmarked = options.threshold is None and not any(each.labels for _, each in maps)
    if unmarked and (not predicted or decoding.scale != 255):
        raise UserError(
            f"{faint} Give --threshold, as a probability such as 0.5 or as a stored value such "
            "as 50."
        )
    calibrated = any(metric.key == "calibration_error" for metric in options.metrics)
    if calibrated and (options.threshold or 0) >= 1 and 2 * top < (decoding.scale or 0):
        raise UserError(f"{faint} For calibration_error, save them as fractions from 0 to 1.")


def _require_probabilities(cases: Cases, options: ScoreOptions) -> None:
    """Among the maps of one structure, one may well be certain everywhere."""
    of_maps = [metric for metric in options.metrics if metric.formula.needs_probabilities]
    soft = [pair for _, pair in cases if pair.decoding.soft]
    among_maps = any(pair.decoding.cut for pair in soft)
    hard = [f.prediction for f, pair in cases if f.prediction and not pair.decoding.soft]
    if of_maps and hard and not among_maps:
        raise UserError(
            f"{some(of_maps)} needs probabilities, and {hard[0]} holds labels. Give probability "
            "maps, or keep nnU-Net's .npz files (--npz) beside the masks. From labels, "
            "balanced_accuracy is the nearest metric."
        )


def set_notes(cases: Cases, options: ScoreOptions) -> list[str]:
    """What was done to the files on the way to the scores, each thing said once."""
    notes = []
    if cut := [files.reference.name for files, pair in cases if pair.reference_cut]:
        notes.append(
            f"{count(len(cut), 'reference mask')} with grey levels, from JPEG or anti-aliasing, "
            f"cut at mid-range: {some(cut, 3)}."
        )
    if cut := [files.key for files, pair in cases if pair.decoding.cut]:
        level = "mid-range" if options.threshold is None else f"{options.threshold:g}"
        notes.append(
            f"{count(len(cut), 'prediction')} with probabilities or grey levels, cut at "
            f"{level}: {some(cut, 3)}. --threshold sets the level."
        )
    unknown = defaultdict(list)
    for files, pair in cases:
        for label in pair.unknown_labels:
            unknown[label].append(files.key)
    if unknown:
        where = some(
            f"{label} (in {some(unknown[label], 2)})" for label in sorted(unknown, key=str)
        )
        notes.append(f"Predicted labels that no reference has, kept as false alarms: {where}.")
    if missing := [files.key for files, _ in cases if files.prediction is None]:
        notes.append(f"Scored as empty, since they have no prediction file: {some(missing)}.")
    return notes
