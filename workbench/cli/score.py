import math
import re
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
        help="Names of structures, or nnU-Net's dataset.json. Default: their values.",
    ),
]
AnnotatorOption = Annotated[
    str | None, Option(metavar="ID", help="Whose Anatomy3 reference to use where there are two.")
]


def command(
    reference: Annotated[Path, Argument(metavar="REFERENCE", help="A mask, or a folder of them.")],
    predictions: Annotated[
        list[Path],
        Argument(metavar="PREDICTION...", help="A mask, a folder, or one folder for each fold."),
    ],
    metrics: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Such as 'dice,nsd(tolerance=2)'. See `workbench metrics`."),
    ] = None,
    labels: LabelsOption = None,
    colours: Annotated[
        str | None, Option(metavar="#RRGGBB=1,...", help="The label of each colour in the masks.")
    ] = None,
    threshold: Annotated[
        float | None, Option(metavar="P", help="Where to cut probabilities. Default: 0.5.")
    ] = None,
    resize: Annotated[
        bool, Option("--resize", help="Scale 2-D predictions to the size of their references.")
    ] = False,
    spacing: Annotated[
        str | None, Option(metavar="X,Y[,Z]", help="A pixel's size in mm, for pictures and stacks.")
    ] = None,
    reference_pattern: Annotated[
        str | None, Option(metavar="PATTERN", help="Such as '*_1stHO'; * is the case's name.")
    ] = None,
    prediction_pattern: Annotated[
        str | None, Option(metavar="PATTERN", help="Such as '*_2ndHO'.")
    ] = None,
    annotator: AnnotatorOption = None,
    partial: Annotated[
        bool, Option("--partial", help="A challenge's entry: a missing file counts as missed.")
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
      workbench score labels fold_0 fold_1 --into records/organs --arm nnunet --seed 1
    """
    options.check_destination(into, arm, seed=seed, deterministic=deterministic, split=split)
    if threshold is not None and not math.isfinite(threshold):
        raise UserError(f"--threshold {threshold} is no level. Give a number, such as 0.5.")

    from workbench.data.labels import declare_labels
    from workbench.metrics.catalogue import DEFAULT_METRICS, parse_metrics
    from workbench.scoring.case_files import find_cases
    from workbench.scoring.cases import score_cases
    from workbench.scoring.pairs import ScoreOptions

    chosen = parse_metrics(metrics or DEFAULT_METRICS)
    how = ScoreOptions(
        chosen, declare_labels(labels), _colours(colours), threshold, resize, _sizes(spacing), jobs
    )
    cases = find_cases(
        reference, predictions, reference_pattern, prediction_pattern, annotator, partial
    )
    if into is None or arm is None:
        scored = score_cases(cases, how)
    else:
        from workbench.scoring.from_files import Destination, record_files
        from workbench.scoring.outside import default_seed

        seed = default_seed(into, arm) if seed is None else seed
        place = Destination(into, arm, seed, deterministic, split and split.value)
        run, scored = record_files(cases, how, place)
        empty = " It predicts nothing, or nearly everything." if run.info.collapsed else ""
        scored.notes.append(f"Recorded {count(len(scored.cases), 'case')} in {run.folder}.{empty}")

    from workbench.analysis.scored import scored_table

    for line in scored.notes:
        note(line)
    options.show(scored_table(scored, format not in (Format.csv, Format.json)), format)


def _entries(text: str | None) -> list[tuple[str, str]]:
    parts = [part.partition("=") for part in (text or "").split(",") if part.strip()]
    return [(key.strip(), value.strip()) for key, _, value in parts]


def _is_whole(text: str) -> bool:
    return bool(re.fullmatch(r"-?[0-9]{1,18}", text))


def read_labels(text: str | None) -> dict[int, str]:
    """Names alone, for a hosted challenge."""
    from workbench.data.labels import declare_labels

    labels = declare_labels(text)
    if labels.regions or labels.ignore or labels.background:
        raise UserError(
            "A hosted challenge scores each label on its own, with 0 as the background and "
            "nothing ignored. Name the labels so: --labels 1=liver,2=spleen."
        )
    return labels.names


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
