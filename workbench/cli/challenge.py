from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
from workbench.cli.predict import ArmArgument, ConfigDirOption, FoldOption, SeedOption
from workbench.cli.score import AnnotatorOption, JobsOption, LabelsOption
from workbench.messages import UserError, count, note

if TYPE_CHECKING:
    from workbench.challenges.hosting.running import CaseRun

METRICS = "dice,iou,precision,recall,avg_hausdorff,hd,hd95,assd,nsd"

Folder = Annotated[Path, Argument(metavar="FOLDER", help="The challenge's folder.")]
PARTICIPANT = Option(metavar="NAME", help="The team's name. Letter case and spaces are ignored.")

BOARD = "public/index.html"

command = Typer(no_args_is_help=True)


def _limit(what: str) -> Any:
    return Option(metavar="N", min=1, help=f"The most that a program may use for one case: {what}")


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
    references: Annotated[
        Path, Option(metavar="DIR", help="The hidden reference masks, which are copied in.")
    ],
    title: Annotated[
        str | None,
        Option(metavar="TEXT", help="The heading of its pages. Default: the folder's name."),
    ] = None,
    metrics: Annotated[
        str, Option(metavar="A,B", help="The metrics to score. Entries are ranked by the first.")
    ] = METRICS,
    labels: LabelsOption = None,
    annotator: AnnotatorOption = None,
    tie: TieOption = None,
    cutoff: CutoffOption = None,
    rules: RulesOption = RuleSet.standard,
    ignore: Annotated[
        int | None,
        Option(metavar="VALUE", help="Leave out pixels with this value in the reference."),
    ] = None,
    images: Annotated[
        Path | None, Option(metavar="DIR", help="The hidden images, on which programs are run.")
    ] = None,
    examples: Annotated[
        Path | None, Option(metavar="DIR", help="Public images, on which programs are checked.")
    ] = None,
    max_seconds: Annotated[int | None, _limit("seconds. Default: 600.")] = None,
    max_memory: Annotated[int | None, _limit("memory in MB. Default: 8000.")] = None,
    max_processes: Annotated[int | None, _limit("processes and threads. Default: 1024.")] = None,
    max_output: Annotated[int | None, _limit("output in MB. Default: 500.")] = None,
    max_log: Annotated[int | None, _limit("log in MB. Default: 1.")] = None,
    gpu: Annotated[bool, Option("--gpu", help="Let programs use the NVIDIA GPUs.")] = False,
) -> None:
    """Create a challenge from reference masks.

    \b
    Example:
      workbench challenge init organs --references labels --labels 1=liver,2=spleen
      workbench challenge init organs --references labels --images scans --examples public_scans
    """
    from workbench.challenges.hosting.folder import ProgramTerms, create_challenge
    from workbench.challenges.leaderboard.means import Rules
    from workbench.challenges.programs.limits import Limits
    from workbench.data.labels import declare_labels
    from workbench.metrics.catalogue import parse_metrics

    limits = {"seconds": max_seconds, "memory_mb": max_memory, "processes": max_processes}
    limits |= {"output_mb": max_output, "log_mb": max_log, "gpu": gpu}
    limits = {key: value for key, value in limits.items() if value}
    if (limits or examples) and not images:
        raise UserError("Examples, limits and --gpu are for programs, which need --images DIR.")
    programs = ProgramTerms(images, examples, Limits.checked(limits)) if images else None
    chosen = parse_metrics(metrics)
    agreed = Rules.of(chosen[0].name, chosen[0].direction, tie, cutoff, rules.value)
    title = title or folder.resolve().name
    made, cases = create_challenge(
        folder,
        references,
        title,
        chosen,
        declare_labels(labels, ignore),
        agreed,
        annotator,
        programs,
    )
    note(f"Made {folder}, with {count(cases, 'case')}. Keep {made.private} to yourself.")


@command.command()
def submit(
    folder: Folder,
    submission: Annotated[
        Path | None, Argument(metavar="[MASKS]", help="A folder or zip of masks.")
    ] = None,
    program: Annotated[
        Path | None,
        Option(metavar="FOLDER_OR_IMAGE", help="A folder or zip with `run`, or a container image."),
    ] = None,
    participant: Annotated[str | None, PARTICIPANT] = None,
    check: Annotated[
        bool, Option("--check", help="Only check the masks, or run the program on the examples.")
    ] = False,
    jobs: JobsOption = None,
    format: options.FormatOption = Format.table,
) -> None:
    """Score a participant's masks or program, once a week.

    \b
    Example:
      workbench challenge submit organs entry.zip --participant 'Team A'
      workbench challenge submit organs --program image.tar --participant 'Team B'
      workbench challenge submit organs --program image.tar --check
    """
    if not (given := submission or program) or (submission and program):
        raise UserError("Give either a folder or zip of masks, or --program FOLDER_OR_IMAGE.")
    if participant is None and not check:
        raise UserError("A submission needs its participant. Add --participant NAME, or --check.")

    from workbench.challenges.hosting import checking, entries, pages, running
    from workbench.challenges.hosting.folder import Challenge

    hosted = Challenge.open(folder)
    if check and program:
        _report_examples(program, running.run_examples(hosted, program, jobs))
    elif check or participant is None:
        with checking.checked_cases(hosted, given, jobs):
            print(f"{given} passes the format check.")
    else:
        entry = entries.submit(hosted, participant, given, jobs, is_program=bool(program))
        page, means = pages.write_feedback(hosted, entry)
        options.show(means, format)
        note(f"The entry is private. Its feedback page is {page}")
        if program:
            runs = entries.runs_folder(hosted, participant, entry.number)
            note(f"Its logs and times are for the organiser alone, in {runs}")


def _report_examples(program: Path, runs: "list[tuple[CaseRun, str]]") -> None:
    from workbench.tables.escaping import one_line

    for run, log in runs:
        used = f"{run.seconds:.1f} s and {run.peak_memory_mb:,.0f} MB"
        print(one_line(f"{run.case}: {run.failure or 'passed'}, in {used}. {run.cause}").strip())
        for line in log.splitlines():
            print(f"  | {one_line(line)}")
    if failed := sum(bool(run.failure) for run, _ in runs):
        raise UserError(
            f"{program} fails on {failed} of {count(len(runs), 'example')}, which costs no attempt."
        )
    print(f"{program} passes on {count(len(runs), 'example')}.")


@command.command()
def publish(
    folder: Folder,
    participant: Annotated[str, PARTICIPANT],
    entry: Annotated[
        int | None, Option(metavar="N", help="The entry's number. Default: the newest.")
    ] = None,
    withdraw: Annotated[
        bool, Option("--withdraw", help="Take the participant off the leaderboard.")
    ] = False,
) -> None:
    """Choose which of a participant's entries the leaderboard shows.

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
        Path | None, Option(metavar="FILE", help="The page. Default: FOLDER/public/index.html.")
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


@command.command()
def pack(
    store: options.StorePath,
    arm: ArmArgument,
    out: Annotated[Path, Option(metavar="DIR", help="The program's folder.")] = Path("program"),
    seed: SeedOption = None,
    fold: FoldOption = None,
    config_dir: ConfigDirOption = None,
) -> None:
    """Turn a trained arm into a program that can enter a challenge.

    \b
    Example:
      workbench challenge pack records/organs loss=cce_dice --out baseline
    """
    from workbench.challenges.programs import packing
    from workbench.store.store import Store
    from workbench.sweep.entry import find_user_code

    find_user_code(config_dir)
    runs = packing.pack(Store(store), arm, out, seed, fold)
    note(f"Packed {count(runs, 'run')} into {out}, for `workbench challenge submit --program`.")
