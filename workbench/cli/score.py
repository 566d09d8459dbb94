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
    int | None,
    Option(metavar="N", min=1, help="Cases scored at once. Default: one per core, up to 8."),
]
LabelsOption = Annotated[
    str | None,
    Option(
        metavar="1=NAME,...",
        help="Name the structures (1=liver,2=spleen) or unions of labels (whole=1+2), or give "
        "nnU-Net's dataset.json. Default: each non-zero label is a structure.",
    ),
]
AnnotatorOption = Annotated[
    str | None, Option(metavar="ID", help="Anatomy3 only: whose reference to use, if two exist.")
]


def command(
    reference: Annotated[
        Path, Argument(metavar="REFERENCE", help="A true mask, or a folder of them.")
    ],
    predictions: Annotated[
        list[Path],
        Argument(
            metavar="PREDICTION...",
            help="A predicted mask, folders of them, or an nnU-Net trainer's results folder.",
        ),
    ],
    metrics: Annotated[
        list[str] | None,
        Option(
            metavar="A,B",
            help="Such as 'dice,hd95,nsd(tolerance=2)'; `workbench metrics` lists them all. "
            "Default: dice,iou,precision,recall,cldice.",
        ),
    ] = None,
    labels: LabelsOption = None,
    ignore: Annotated[
        str | None,
        Option(metavar="VALUE", help="Leave out pixels where the reference has this value."),
    ] = None,
    within: Annotated[
        Path | None,
        Option(
            metavar="MASKS",
            help="Score only inside this field of view: a mask, or a folder with one per case.",
        ),
    ] = None,
    colours: Annotated[
        str | None,
        Option(metavar="#RRGGBB=1,...", help="For masks in colour: the label of each colour."),
    ] = None,
    threshold: Annotated[
        str | None,
        Option(
            metavar="P|val",
            help="The probability above which a pixel is foreground, or `val` to pick the best "
            "on validation cases. Default: 0.5.",
        ),
    ] = None,
    val: Annotated[
        tuple[Path, Path] | None,
        Option(
            metavar="REFERENCES MAPS",
            help="For --threshold val: the validation cases' masks and probability maps.",
        ),
    ] = None,
    resize: Annotated[
        bool, Option("--resize", help="Scale 2-D predictions to the size of their references.")
    ] = False,
    same_grid: Annotated[
        bool,
        Option("--same-grid", help="Ignore the headers' positions, and score voxel against voxel."),
    ] = False,
    spacing: Annotated[
        str | None,
        Option(metavar="X,Y[,Z]", help="Pixel size in mm, for files that do not state it."),
    ] = None,
    reference_pattern: Annotated[
        str | None,
        Option(
            metavar="PATTERN",
            help="Use only references named so, as in '*_1stHO'. The * is the case's name.",
        ),
    ] = None,
    prediction_pattern: Annotated[
        str | None, Option(metavar="PATTERN", help="The same for predictions, as in '*_2ndHO'.")
    ] = None,
    annotator: AnnotatorOption = None,
    partial: Annotated[
        bool, Option("--partial", help="Score a missing prediction as an empty mask.")
    ] = False,
    only_predicted: Annotated[
        bool, Option("--only-predicted", help="Leave out references without a prediction.")
    ] = False,
    into: options.IntoOption = None,
    arm: options.ArmOption = None,
    seed: options.SeedOption = None,
    deterministic: options.DeterministicOption = False,
    split: Annotated[
        Split | None,
        Option(
            help="The split to record the cases in. Default: the one that the store has, or test."
        ),
    ] = None,
    jobs: JobsOption = None,
    format: options.FormatOption = Format.table,
) -> None:
    """Score predicted masks, in 2-D or 3-D, against their references.

    \b
    Example:
      workbench score truth.nii.gz pred.nii.gz --metrics dice,hd95 --labels 1=liver,2=spleen
      workbench score labelsTr nnUNetTrainer__nnUNetPlans__2d --into records/organs --arm 2d
    """
    options.check_destination(into, arm, seed=seed, deterministic=deterministic, split=split)
    level, on_val = _level(threshold), threshold == "val"
    if partial and only_predicted:
        raise UserError("Give --partial or --only-predicted, not both.")
    if val and not on_val:
        raise UserError("--val is only used to choose a threshold. Add --threshold val.")

    from workbench.data.labels import declare_labels
    from workbench.formats.colours import parse_colours
    from workbench.metrics.catalogue import DEFAULT_METRICS, parse_metrics
    from workbench.scoring import finding, nnunet
    from workbench.scoring.case_files import Pairing
    from workbench.scoring.cases import score_cases
    from workbench.scoring.pairs import ScoreOptions

    nnunet.check_reference(reference)
    validations = nnunet.fold_folders(predictions)
    folds = validations or nnunet.merged_folds(predictions)
    declared = declare_labels(labels or nnunet.declared_labels(folds.values()), _values(ignore))
    chosen = parse_metrics(metrics or DEFAULT_METRICS)
    palette = parse_colours(colours, "--colours") if colours else {}
    how = ScoreOptions(
        chosen, declared, palette, level, resize, _sizes(spacing), jobs, same_grid, within
    )
    pairing = Pairing(reference_pattern, prediction_pattern, annotator, partial, only_predicted)
    cases = finding.cases_of(reference, list(validations.values()) or predictions, pairing, how)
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
    for_reading = format not in (Format.csv, Format.json)
    kept_in = into if format is Format.table else None
    options.show(scored_table(scored, for_reading, kept_in), format)


def _level(text: str | None) -> float | None:
    if text is None or text == "val":
        return None
    with suppress(ValueError):
        if math.isfinite(level := float(text)):
            return level
    raise UserError(f"--threshold {text} is not a number. Give one, such as 0.5, or val.")


def _values(text: str | None) -> list[int]:
    try:
        return [] if text is None else list(map(int, text.split(",")))
    except ValueError:
        raise UserError(f"Cannot read --ignore {text}. Give a whole number, such as 255.") from None


def _sizes(text: str | None) -> tuple[float, ...] | None:
    try:
        return None if text is None else tuple(map(float, re.split("[,x]", text)))
    except ValueError:
        raise UserError(f"Cannot read --spacing {text}. Give millimetres: 0.5,0.5,2.") from None
