from enum import StrEnum
from typing import Annotated

from typer import Option

from workbench.cli import options
from workbench.messages import note


class Format(StrEnum):
    text = "text"
    markdown = "markdown"
    latex = "latex"


def command(
    store: options.StorePath,
    baseline: options.BaselineOption = None,
    arms: options.ArmsOption = None,
    metric: options.MetricsOption = None,
    split: options.SplitOption = None,
    attributes: options.AttributesOption = None,
    trust_imports: options.TrustImportsOption = False,
    tune: options.TuneOption = None,
    rename: options.RenameOption = None,
    format: Annotated[
        Format, Option(help="The kind of document that the text is for.")
    ] = Format.text,
) -> None:
    """Write a paper's methods from the records: data, splits, recipes, seeds and test.

    \b
    Example:
      workbench methods records/synthetic --rename loss=cce_dice=U-Net loss=focal=Focal
    """
    from workbench.analysis.methods import methods
    from workbench.store.store import Store

    records, metrics = Store(store, attributes), metric or "dice"
    written = methods(records, baseline, arms, metrics, split, trust_imports, tune, rename)
    print(written.render(format), flush=True)
    for line in written.notes:
        note(line)
