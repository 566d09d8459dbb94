from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from workbench.cli import options
from workbench.cli.options import Format
from workbench.messages import UserError, note


class Mode(StrEnum):
    test = "test"
    validation = "validation"


def command(
    submission: Annotated[
        Path, Argument(metavar="SUBMISSION", help="The zip, or the .h5 file that goes in it.")
    ],
    skeletons: Annotated[
        Path | None, Option(metavar="FILE", help="The pickled graph of traced skeletons.")
    ] = None,
    mode: Annotated[
        Mode | None, Option(help="The challenge's region. Default: the file's own extent.")
    ] = None,
    check: Annotated[bool, Option("--check", help="Check the format. Needs no skeletons.")] = False,
    errors: Annotated[
        bool, Option("--errors", help="List the splits and merges, in place of the score.")
    ] = False,
    into: options.IntoOption = None,
    arm: options.ArmOption = None,
    seed: options.SeedOption = None,
    deterministic: options.DeterministicOption = False,
    format: options.FormatOption = Format.table,
) -> None:
    """Score a segmentation as the XPRESS challenge does, or check its format.

    \b
    Example:
      workbench xpress submission.zip --check --mode test
      workbench xpress mine.zip --skeletons XPRESS_validation_skels.npz --mode validation
    """
    from workbench.challenges.xpress.submission import check_submission

    options.check_destination(into, arm, seed=seed, deterministic=deterministic)
    if skeletons is None:
        if not check or into or errors:
            raise UserError("Scoring needs --skeletons FILE. For the format alone, use --check.")
        print(check_submission(submission, mode))
        return
    if check:
        note(check_submission(submission, mode))

    from workbench.challenges.xpress.scoring import evaluate
    from workbench.challenges.xpress.tables import error_table, score_table

    evaluation = evaluate(skeletons, submission, mode)
    if into and arm is not None:
        from workbench.challenges.xpress.records import record

        run = record(evaluation, into, arm, seed, deterministic)
        note(f"Recorded in {run.folder}.")
    explained = format not in (Format.csv, Format.json)
    options.show(error_table(evaluation) if errors else score_table(evaluation, explained), format)
