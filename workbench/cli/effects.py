from typing import Annotated

from typer import Option

from workbench.cli import options
from workbench.cli.options import Format


def command(
    stores: options.StorePaths,
    factors: Annotated[
        list[str],
        Option(
            metavar="A,B",
            help="The settings whose every combination was trained, such as loss,augment.",
        ),
    ],
    baseline: options.BaselineOption = None,
    arms: options.ArmsOption = None,
    metric: options.MetricsOption = None,
    by: options.ByOption = None,
    split: options.SplitOption = None,
    margin: options.MarginOption = None,
    attributes: options.AttributesOption = None,
    trust_imports: options.TrustImportsOption = False,
    rename: options.RenameOption = None,
    format: options.FormatOption = Format.table,
) -> None:
    """Print what each part of an ablation adds, and whether the parts interact.

    \b
    Example:
      workbench sweep loss=cce_dice,dice augment=flips,standard
      workbench effects records/synthetic --factors loss,augment
    """
    from workbench.analysis.effects import effects
    from workbench.store.store import Store

    records, metrics = [Store(store, attributes) for store in stores], metric or "dice"
    asked = baseline, arms, metrics, by, split, margin, trust_imports, rename
    options.show(effects(records, factors, *asked), format)
