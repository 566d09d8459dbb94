from typing import Annotated

from typer import Option

from workbench.cli import options
from workbench.cli.options import Format
from workbench.messages import note


def command(
    store: options.StorePath,
    detect: Annotated[
        float, Option(metavar="D", help="The smallest difference that matters, such as 0.005.")
    ],
    baseline: options.BaselineOption = None,
    arms: options.ArmsOption = None,
    metric: options.MetricOption = "dice",
    split: options.SplitOption = None,
    subset: Annotated[
        str, Option(metavar="ATTRIBUTE=VALUE", help="Plan for the verdict on these cases.")
    ] = "all",
    power: Annotated[float, Option(metavar="P", help="The chance of a verdict to aim for.")] = 0.8,
    family: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Arms beside the baseline, with those yet to be trained."),
    ] = None,
    cases: Annotated[
        int | None, Option(metavar="N", min=2, help="Plan for this many cases, or subjects.")
    ] = None,
    attributes: options.AttributesOption = None,
    trust_imports: options.TrustImportsOption = False,
    format: options.FormatOption = Format.table,
) -> None:
    """Say how many seeds, or cases, would resolve a difference.

    \b
    Example:
      workbench plan records/synthetic --detect 0.005
    """
    from workbench.analysis.plan import plan
    from workbench.analysis.plan_table import plan_table
    from workbench.store.store import Store

    made = plan(
        Store(store, attributes),
        detect,
        baseline,
        arms,
        metric,
        split,
        subset,
        power,
        family,
        cases,
        trust_imports,
    )
    options.show(plan_table(made), format)
    if made.commands:  # apart from the notes, which are wrapped and escaped
        say = print if format is Format.table else note
        say("\n" + "\n".join(made.commands))
