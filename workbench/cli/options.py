"""Arguments that several commands share, so that one idea has one flag."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option
from typer.core import TyperArgument, TyperCommand

from workbench.files import replacing
from workbench.messages import UserError, note

if TYPE_CHECKING:
    from workbench.tables.table import Table


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    markdown = "markdown"
    latex = "latex"


class Split(StrEnum):
    test = "test"
    cv = "cv"
    val = "val"


StorePath = Annotated[Path, Argument(metavar="STORE", help="A folder of records.")]
StorePaths = Annotated[
    list[Path], Argument(metavar="STORE...", help="A folder of records, or one for each data set.")
]
FormatOption = Annotated[
    Format, Option("--format", help="How to print the table. CSV and JSON carry full precision.")
]
SplitOption = Annotated[
    Split | None,
    Option("--split", help="Which cases to read. Default: test, or else cv (cross-validation)."),
]
MetricOption = Annotated[
    str,
    Option(
        "--metric", metavar="METRIC", help="The score to read, such as hd95 or 'nsd(tolerance=2)'."
    ),
]
MetricsOption = Annotated[
    list[str] | None,
    Option(
        "--metric",
        "--metrics",
        metavar="A,B",
        help="The scores to read, such as dice,hd95. Default: dice.",
    ),
]
TuneOption = Annotated[
    list[str] | None,
    Option(
        metavar="KEY",
        help="Let the validation cases choose each method's value of a setting, such as train.lr.",
    ),
]
RenameOption = Annotated[
    list[str] | None,
    Option(
        metavar="OLD=NEW...",
        help="Your own names for arms, structures or data sets, as in loss=focal=Focal.",
    ),
]
BaselineOption = Annotated[
    str | None,
    Option(
        "--baseline",
        metavar="ARM",
        help="The arm to compare the others with. Default: the store's own, or else the first.",
    ),
]
ArmsOption = Annotated[
    list[str] | None,
    Option(
        "--arms", metavar="ARM...", help="Read only these arms, such as loss=focal. Default: all."
    ),
]
ByOption = Annotated[
    str | None,
    Option(
        "--by",
        metavar="ATTRIBUTE",
        help="Also split the cases by an attribute, such as site, or by `structure`.",
    ),
]
AttributesOption = Annotated[
    Path | None,
    Option(
        "--attributes",
        metavar="FILE",
        help="A table with a row for each case, whose other columns become attributes.",
    ),
]
TrustImportsOption = Annotated[
    bool,
    Option(
        "--trust-imports", help="Take imported scores to have been computed as the others were."
    ),
]
DataOption = Annotated[
    Path | None, Option("--data", metavar="PATH", help="Where the data lies now, if it has moved.")
]


MarginOption = Annotated[
    float | None,
    Option(metavar="D", help="Call an arm equivalent if its interval lies within +-D."),
]
IntoOption = Annotated[
    Path | None, Option(metavar="STORE", help="Also record the scores in this store.")
]
ArmOption = Annotated[
    str | None, Option(metavar="NAME", help="The name of the method, or arm, in the store.")
]
SeedOption = Annotated[
    int | None,
    Option(
        metavar="N", min=0, max=2**63 - 1, help="The seed of this run. Default for a new arm: 1."
    ),
]
DeterministicOption = Annotated[
    bool, Option("--deterministic", help="The arm has no seed noise, and needs one run.")
]


class Command(TyperCommand):
    """Typer's command, with arguments spelt as other programs spell them."""

    def _arguments(self) -> dict[str, str]:
        arguments = (each for each in self.params if isinstance(each, TyperArgument))
        return {each.metavar or str(each.name).upper(): each.help or "" for each in arguments}

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *self._arguments()]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        options = (each for each in self.get_params(ctx) if not isinstance(each, TyperArgument))
        records = filter(None, (option.get_help_record(ctx) for option in options))
        for heading, lines in ("Arguments", self._arguments()), ("Options", dict(records)):
            if lines:
                with formatter.section(heading):
                    formatter.write_dl(list(lines.items()))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a repeated option, where Typer would keep the last value in silence."""
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option in given:
            takes_one = not (option.multiple or getattr(option, "is_flag", False))
            if takes_one and given.count(option) > 1:
                raise UserError(
                    f"{option.opts[0]} is given more than once. Keep one; where it takes several "
                    "values, separate them with commas."
                )
        return super().parse_args(ctx, args)


def check_destination(into: Path | None, arm: str | None, **others: object) -> None:
    given = [
        f"--{k}" for k, v in ({"arm": arm} | others).items() if v is not None and v is not False
    ]
    if into is None and given:
        raise UserError(f"{', '.join(given)}: a record needs a store. Add --into STORE.")
    if into is not None and arm is None:
        raise UserError("A record needs the name of its arm. Add --arm NAME.")


def check_page(out: Path) -> None:
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise UserError(f"--out {out} is not an HTML file. Give a name such as report.html.")


def write(out: Path, content: bytes, remark: str = "") -> None:
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as draft:
        draft.write_bytes(content)
    note(f"Wrote {out}{remark}.")


def show(table: "Table", format: Format) -> None:
    sys.stdout.write(table.render(format))
    sys.stdout.flush()
    if format in (Format.csv, Format.json):
        for line in table.notes:
            note(line)
    elif format is Format.latex:
        note(r"Put this in \begin{table} ... \end{table}, with \usepackage{booktabs,graphicx}.")


def show_all(tables: "dict[str, Table]", format: Format) -> None:
    """Print several tables. CSV and JSON stack them, with a `table` column."""
    import pandas as pd

    from workbench.tables.escaping import latex_text, markdown_text
    from workbench.tables.table import Table

    if format in (Format.csv, Format.json):
        frames = {  # whole numbers stay whole beside another table's blanks
            name: table.frame.astype(dict.fromkeys(table.frame.select_dtypes("integer"), "Int64"))
            for name, table in tables.items()
        }
        stacked = pd.concat(frames, names=["table"]).reset_index(0)
        notes = dict.fromkeys(line for table in tables.values() for line in table.notes)
        show(Table(stacked, notes=list(notes)), format)
        return
    for place, table in enumerate(tables.values()):
        if place:
            print()
        if format is Format.markdown:
            print(f"**{markdown_text(table.title)}**\n")
        if format is Format.latex:
            print(f"% {latex_text(table.title)}")
        show(table, format)


def spread_lists(arguments: list[str]) -> list[str]:
    """Let `--arms a b c` stand for `--arms a --arms b --arms c`, and so for `--rename`."""
    spread: list[str] = []
    for argument in arguments:
        if spread[-2:-1] in (["--arms"], ["--rename"]) and not argument.startswith("-"):
            spread.append(spread[-2])
        spread.append(argument)
    return spread
