from pathlib import Path
from typing import Annotated

from typer import Option

from workbench.cli import options
from workbench.cli.options import Split
from workbench.messages import UserError, note


def command(
    store: options.StorePath,
    out: Annotated[Path, Option(metavar="FILE", help="The .html file to write.")],
    baseline: options.BaselineOption = None,
    arms: options.ArmsOption = None,
    metric: options.MetricOption = "dice",
    by: options.ByOption = None,
    split: options.SplitOption = Split.test,
    images: Annotated[
        bool, Option("--images", help="Add pictures of cases, which may be patients' data.")
    ] = False,
    title: Annotated[str | None, Option(metavar="TEXT", help="The page's heading.")] = None,
    margin: Annotated[float | None, Option(metavar="D", help="As for `workbench compare`.")] = None,
    trust_imports: options.TrustImportsOption = False,
    attributes: options.AttributesOption = None,
    data: options.DataOption = None,
) -> None:
    """Write one self-contained page of results, to send to a colleague.

    \b
    Example:
      workbench report records/synthetic --by flagged --out report.html
    """
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise UserError(f"--out {out} is not an HTML file. Give a name such as report.html.")
    if data and not images:
        raise UserError("--data only serves pictures of cases. Add --images, or drop it.")

    from workbench.files import replacing
    from workbench.report.page.build import report_page
    from workbench.store.store import Store

    page = report_page(
        Store(store, attributes),
        baseline,
        arms,
        metric,
        by,
        split.value,
        margin,
        trust_imports,
        images,
        data,
        title,
    ).encode()
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as draft:
        draft.write_bytes(page)
    holds = "names the cases and shows pictures of them" if images else "names the cases"
    note(f"Wrote {out} ({len(page) / 1e6:.1f} MB). It {holds}.")
