import math
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from workbench.cli import options
from workbench.cli.options import Format, Split
from workbench.messages import UserError, count, note

JobsOption = Annotated[
    int | None, Option(metavar="N", min=1, help="Cases at a time. Default: one a core, up to 8.")
]
LabelsOption = Annotated[
    str | None,
    Option(
        metavar="1=NAME,...",
        help="Names of structures, unions (whole=1+2), or a dataset.json. Default: their values.",
    ),
]
AnnotatorOption = Annotated[
    str | None, Option(metavar="ID", help="Whose Anatomy3 reference to use where there are two.")
]


def command(
    reference: Annotated[Path, Argument(metavar="REFERENCE", help="A mask, or a folder of them.")],
    predictions: Annotated[
        list[Path],
        Argument(metavar="PREDICTION...", help="A mask, folders, or an nnU-Net trainer's folder."),
    ],
    metrics: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Such as 'dice,nsd(tolerance=2)'. See `workbench metrics`."),
    ] = None,
    labels: LabelsOption = None,
    ignore: Annotated[
        str | None, Option(metavar="VALUE", help="A reference's value whose pixels do not count.")
    ] = None,
    within: Annotated[
        Path | None, Option(metavar="MASKS", help="A field of view, or a folder with one a case.")
    ] = None,
    colours: Annotated[
        str | None, Option(metavar="#RRGGBB=1,...", help="The label of each colour in the masks.")
    ] = None,
    threshold: Annotated[
        str | None,
        Option(metavar="P|val", help="Where to cut probabilities; val chooses. Default: 0.5."),
    ] = None,
    val: Annotated[
        tuple[Path, Path] | None,
        Option(metavar="REFERENCES MAPS", help="Validation cases for --threshold val."),
    ] = None,
    resize: Annotated[
        bool, Option("--resize", help="Scale 2-D predictions to the size of their references.")
    ] = False,
    same_grid: Annotated[
        bool, Option("--same-grid", help="Score voxel against voxel, whatever the headers say.")
    ] = False,
    spacing: Annotated[
        str | None, Option(metavar="X,Y[,Z]", help="A pixel's size in mm, for files without one.")
    ] = None,
    reference_pattern: Annotated[
        str | None, Option(metavar="PATTERN", help="Such as '*_1stHO'; * is the case's name.")
    ] = None,
    prediction_pattern: Annotated[
        str | None, Option(metavar="PATTERN", help="Such as '*_2ndHO'.")
    ] = None,
    annotator: AnnotatorOption = None,
    partial: Annotated[
        bool, Option("--partial", help="A reference without a prediction counts as missed.")
    ] = False,
    only_predicted: Annotated[
        bool, Option("--only-predicted", help="Leave out references without a prediction.")
    ] = False,
    into: options.IntoOption = None,
    arm: options.ArmOption = None,
    seed: options.SeedOption = None,
    deterministic: options.DeterministicOption = False,
    split: Annotated[
        Split | None, Option(help="Default: each case's split in the store, or else test.")
    ] = None,
    jobs: JobsOption = None,
    format: options.FormatOption = Format.table,
) -> None:
    """Score predicted masks, in 2-D or 3-D, against their references.

    \b
    Example:
      workbench score truth.nii.gz guess.nii.gz --metrics dice,hd95 --labels 1=liver,2=spleen
      workbench score labelsTr nnUNetTrainer__nnUNetPlans__2d --into records/organs --arm 2d
    """
    options.check_destination(into, arm, seed=seed, deterministic=deterministic, split=split)
    level, on_val = _level(threshold), threshold == "val"
    if partial and only_predicted:
        raise UserError("--partial scores the references that --only-predicted drops. Give one.")
    if val and not on_val:
        raise UserError("--val gives the cases on which --threshold val chooses. Add that.")

    from workbench.data.labels import declare_labels
    from workbench.metrics.catalogue import DEFAULT_METRICS, parse_metrics
    from workbench.scoring import finding, nnunet
    from workbench.scoring.case_files import Pairing
    from workbench.scoring.cases import score_cases
    from workbench.scoring.pairs import ScoreOptions

    folds = nnunet.fold_folders(predictions)
    declared = declare_labels(labels or nnunet.declared_labels(folds.values()), _values(ignore))
    chosen = parse_metrics(metrics or DEFAULT_METRICS)
    how = ScoreOptions(
        chosen, declared, _colours(colours), level, resize, _sizes(spacing), jobs, same_grid, within
    )
    pairing = Pairing(reference_pattern, prediction_pattern, annotator, partial, only_predicted)
    cases = finding.cases_of(reference, list(folds.values()) or predictions, pairing, how)
    if folds and not deterministic and split in (None, "cv"):
        cases = nnunet.in_folds(cases, folds)
    if on_val:
        how = replace(how, threshold=finding.threshold_on_val(cases, val, into, pairing, how))
    if into is None or arm is None:
        scored = score_cases(cases, how)
    else:
        from workbench.scoring.from_files import Destination, record_files
        from workbench.scoring.outside import default_seed

        seed = default_seed(into, arm) if seed is None else seed
        place = Destination(into, arm, seed, deterministic, split and split.value, on_val)
        runs, scored = record_files(cases, how, place)
        where = f"in {runs[0].folder}"
        if runs[0].fold is not None:
            where = f"of {count(len(runs), 'fold')} in {into}"
        failed = any(run.info.collapsed for run in runs)
        empty = " It finds next to nothing, or marks nearly everything." * failed
        size = count(len({(files.split, files.case) for files, _ in scored.cases}), "case")
        scored.notes.append(f"Recorded {size} {where}.{empty}")

    from workbench.analysis.scored import scored_table

    for line in scored.notes:
        note(line)
    options.show(scored_table(scored, format not in (Format.csv, Format.json)), format)


def _level(text: str | None) -> float | None:
    if text is None or text == "val":
        return None
    with suppress(ValueError):
        if math.isfinite(level := float(text)):
            return level
    raise UserError(f"--threshold {text} is no level. Give a number, such as 0.5, or val.")


def _values(text: str | None) -> list[int]:
    parts = [part.strip() for part in text.split(",")] if text is not None else []
    if not all(map(_is_whole, parts)):
        raise UserError(f"Cannot read --ignore {text}. Give a whole number, such as 255.")
    return list(map(int, parts))


def _entries(text: str | None) -> list[tuple[str, str]]:
    parts = [part.partition("=") for part in (text or "").split(",") if part.strip()]
    return [(key.strip(), value.strip()) for key, _, value in parts]


def _is_whole(text: str) -> bool:
    return bool(re.fullmatch(r"-?[0-9]{1,18}", text))


def _colours(text: str | None) -> dict[str, int]:
    entries = _entries(text)
    if not all(_is_whole(label) for _, label in entries) or len(dict(entries)) < len(entries):
        raise UserError(f"Cannot read --colours {text}. Give each once: '#ff0000=1,#00ff00=2'.")
    return {colour: int(label) for colour, label in entries}


def _sizes(text: str | None) -> tuple[float, ...] | None:
    try:
        return None if text is None else tuple(map(float, re.split("[,x]", text)))
    except ValueError:
        raise UserError(f"Cannot read --spacing {text}. Give millimetres: 0.5,0.5,2.") from None
