from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from workbench.cli import options
from workbench.cli.leaderboard import (
    CutoffOption,
    Method,
    RankingOption,
    RuleSet,
    RulesOption,
    TieOption,
)
from workbench.cli.options import Format
from workbench.cli.score import AnnotatorOption, JobsOption, LabelsOption, read_labels
from workbench.messages import UserError, count, note

METRICS = "dice,iou,precision,recall,avg_hausdorff,hd,hd95,assd,nsd"

Folder = Annotated[Path, Argument(metavar="FOLDER", help="The challenge's folder.")]
Participant = Annotated[str, Option(metavar="NAME", help="Letter case and spacing do not count.")]

BOARD = "public/index.html"

command = Typer(no_args_is_help=True)


@command.callback()
def challenge() -> None:
    """Run a challenge: hidden references, weekly submissions and a public board.

    \b
    Example:
      workbench challenge init organs --references labels
      workbench challenge submit organs entry.zip --participant 'Team A'
      workbench challenge publish organs --participant 'Team A'
      workbench challenge board organs
    """


@command.command()
def init(
    folder: Folder,
    references: Annotated[Path, Option(metavar="DIR", help="The masks, which are copied in.")],
    title: Annotated[str | None, Option(metavar="TEXT", help="Default: the folder's name.")] = None,
    metrics: Annotated[str, Option(metavar="A,B", help="The first one ranks.")] = METRICS,
    labels: LabelsOption = None,
    annotator: AnnotatorOption = None,
    tie: TieOption = None,
    cutoff: CutoffOption = None,
    rules: RulesOption = RuleSet.standard,
) -> None:
    """Make an organiser's folder.

    \b
    Example:
      workbench challenge init organs --references labels --labels 1=liver,2=spleen
    """
    from workbench.challenges.hosting.folder import create_challenge
    from workbench.challenges.leaderboard.means import Rules
    from workbench.metrics.catalogue import parse_metrics

    chosen = parse_metrics(metrics)
    agreed = Rules.of(chosen[0].name, chosen[0].direction, tie, cutoff, rules.value)
    title = title or folder.resolve().name
    made, cases = create_challenge(
        folder, references, title, chosen, read_labels(labels), agreed, annotator
    )
    note(f"Made {folder}, with {count(cases, 'case')}. Keep {made.private} to yourself.")


@command.command()
def submit(
    folder: Folder,
    submission: Annotated[Path, Argument(metavar="SUBMISSION", help="A folder or zip of masks.")],
    participant: Annotated[
        str | None, Option(metavar="NAME", help="Letter case and spacing do not count.")
    ] = None,
    check: Annotated[bool, Option("--check", help="Only check the format.")] = False,
    jobs: JobsOption = None,
    format: options.FormatOption = Format.table,
) -> None:
    """Check and score a participant's predictions, once a week.

    \b
    Example:
      workbench challenge submit organs entry.zip --participant 'Team A'
    """
    if participant is None and not check:
        raise UserError("A submission needs its participant. Add --participant NAME, or --check.")

    from workbench.challenges.hosting import checking, entries, pages
    from workbench.challenges.hosting.folder import Challenge

    hosted = Challenge.open(folder)
    if check or participant is None:
        with checking.checked_cases(hosted, submission, jobs):
            print(f"{submission} passes the format check.")
        return
    entry = entries.submit(hosted, participant, submission, jobs)
    page, means = pages.write_feedback(hosted, entry)
    options.show(means, format)
    note(f"The entry is private. Its feedback page is {page}")


@command.command()
def publish(
    folder: Folder,
    participant: Participant,
    entry: Annotated[int | None, Option(metavar="N", help="Default: the newest.")] = None,
    withdraw: Annotated[bool, Option("--withdraw", help="Make it private again.")] = False,
) -> None:
    """Choose the entry that stands for a participant on the board.

    \b
    Example:
      workbench challenge publish organs --participant 'Team A'
    """
    from workbench.challenges.hosting import entries
    from workbench.challenges.hosting.folder import Challenge

    hosted = Challenge.open(folder)
    if withdraw:
        entries.withdraw(hosted, participant)
        (folder / BOARD).unlink(missing_ok=True)  # it shows what is now private
        done = f"Withdrew {entries.tidy_name(participant)}, and took {BOARD} down."
    else:
        chosen = entries.publish(hosted, participant, entry)
        done = f"Published entry {chosen.number} of {chosen.participant}."
    note(f"{done} `workbench challenge board` brings the page up to date.")


@command.command()
def board(
    folder: Folder,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Default: FOLDER/public/index.html.")
    ] = None,
    ranking: RankingOption = Method.mean_then_rank,
) -> None:
    """Write the public leaderboard, from published entries only.

    \b
    Example:
      workbench challenge board organs --out site/index.html
    """
    from workbench.challenges.hosting.folder import Challenge
    from workbench.challenges.hosting.pages import write_board

    out = out or folder / BOARD
    options.check_page(out)
    published = write_board(Challenge.open(folder), out, ranking.value)
    note(f"Wrote {out}, with {count(published, 'participant')}.")
