from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from workbench.cli import options
from workbench.report.figures import KINDS, file_format

Kind = StrEnum("Kind", KINDS)  # type: ignore[misc]


def command(
    kind: Annotated[Kind, Argument(metavar="KIND", help=f"Which figure: {', '.join(KINDS)}.")],
    store: options.StorePath,
    out: Annotated[Path, Option(metavar="FILE", help="The .png, .svg or .pdf file to write.")],
    baseline: options.BaselineOption = None,
    arms: options.ArmsOption = None,
    metric: options.MetricsOption = None,
    by: options.ByOption = None,
    split: options.SplitOption = None,
    setting: Annotated[
        str | None, Option(metavar="KEY", help="For dose: the setting along the x axis.")
    ] = None,
    count: Annotated[
        int | None,
        Option(metavar="N", help="For cases: how many of the best and of the worst. Default: 2."),
    ] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="For cases: which seed. Default: the middle one.")
    ] = None,
    show: Annotated[
        str | None,
        Option(
            metavar="WHAT",
            help="For cases of several arms: draw their errors (the default) or prediction.",
        ),
    ] = None,
    width: Annotated[
        float | None,
        Option(metavar="INCHES", help="The figure's width. Default: 3.5, one journal column."),
    ] = None,
    margin: options.MarginOption = None,
    trust_imports: options.TrustImportsOption = False,
    attributes: options.AttributesOption = None,
    data: options.DataOption = None,
    tune: options.TuneOption = None,
    rename: options.RenameOption = None,
) -> None:
    """Draw a figure of a store's records.

    \b
    Example:
      workbench figure forest records/synthetic --by flagged --out forest.pdf
      workbench figure cases records/synthetic --arms loss=dice loss=focal --out cases.png
    """
    format = file_format(out)
    from workbench.report.figures import draw, figure_bytes
    from workbench.store.store import Store

    given = {
        "baseline": baseline,
        "arms": arms,
        "metric": ",".join(metric) if metric else None,
        "by": by,
        "split": split,
        "setting": setting,
        "count": count,
        "seed": seed,
        "width": width,
        "margin": margin,
        "trust_imports": trust_imports or None,
        "data": data,
        "show": show,
        "tune": tune,
        "rename": rename,
    }
    chosen = {name: value for name, value in given.items() if value is not None}
    figure = draw(str(kind), Store(store, attributes), **chosen)
    options.write(out, figure_bytes(figure, format))
