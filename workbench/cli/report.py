from pathlib import Path
from typing import Annotated

from typer import Option

from workbench.cli import options
from workbench.messages import UserError


def command(
    store: options.StorePath,
    out: Annotated[Path, Option(metavar="FILE", help="The .html file to write.")],
    baseline: options.BaselineOption = None,
    arms: options.ArmsOption = None,
    metric: options.MetricOption = "dice",
    by: options.ByOption = None,
    split: options.SplitOption = None,
    images: Annotated[
        bool, Option("--images", help="Add pictures of cases, which may be patients' data.")
    ] = False,
    names: Annotated[bool, Option("--names", help="Name the cases, in place of numbers.")] = False,
    title: Annotated[str | None, Option(metavar="TEXT", help="The page's heading.")] = None,
    margin: options.MarginOption = None,
    trust_imports: options.TrustImportsOption = False,
    attributes: options.AttributesOption = None,
    data: options.DataOption = None,
    rename: options.RenameOption = None,
) -> None:
    """Write one self-contained page of results, to send to a colleague.

    \b
    Example:
      workbench report records/synthetic --by flagged --out report.html
    """
    options.check_page(out)
    if data and not images:
        raise UserError("--data only serves pictures of cases. Add --images, or drop it.")

    from workbench.report.page.build import report_page
    from workbench.store.store import Store

    asked = baseline, arms, metric, by, split, margin, trust_imports
    page = report_page(
        Store(store, attributes), *asked, images, data, title, names, rename
    ).encode()
    holds = "names the cases" if names else "numbers the cases (--names would name them)"
    holds += ", shows pictures of them" * images
    holds += f", and gives away their {by}" if by else ", and shows no attribute (--by would)"
    options.write(out, page, f" ({len(page) / 1e6:.1f} MB). It {holds}")
