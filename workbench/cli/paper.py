from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from workbench.messages import count, note


def command(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="Markdown, Quarto or LaTeX documents.")
    ],
    check: Annotated[
        bool,
        Option(
            "--check",
            help="Change nothing. List what is out of date, and exit with 1 if anything is.",
        ),
    ] = False,
) -> None:
    """Rewrite the tables, figures, numbers and methods that a document names, from the records.

    \b
    In Markdown or Quarto:
      <!-- workbench: store records/synthetic -->
      <!-- workbench: table by=flagged -->
      <!-- /workbench -->
      <!-- workbench: table factors=loss,augment -->
      <!-- /workbench -->
      <!-- workbench: figure forest figures/forest.svg -->
      <!-- /workbench -->
      It gains <span data-workbench="difference arm=loss=focal"></span>.

    \b
    In paper.tex, which then inputs paper-numbers.tex and losses.tex:
      % workbench: store records/synthetic
      % workbench: table losses.tex by=flagged
      % workbench: number \\focalGain difference arm=loss=focal

    \b
    Example:
      workbench paper README.md paper.tex --check
    """
    from workbench.report.paper.updating import update

    stale = update(files, write=not check)
    for line in stale:
        print(line)
    if not stale:
        note("Up to date.")
    elif check:
        note(f"{count(len(stale), 'stale place')}. Run the command without --check to update.")
        raise Exit(1)
    else:
        note(f"Updated {count(len(stale), 'place')}.")
