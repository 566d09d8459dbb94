from typing import Annotated

from typer import Option


def command(
    clear: Annotated[
        bool, Option("--clear", help="Remove everything that no running sweep uses.")
    ] = False,
) -> None:
    """Show where decoded and resampled images are cached, and how much space they take.

    Clearing it is safe: the next sweep rebuilds what it needs. Set WORKBENCH_CACHE to move it, and
    WORKBENCH_CACHE_GB to change its size limit of 30 GB.

    \b
    Example:
      workbench cache
      workbench cache --clear
    """
    from rich.filesize import decimal

    from workbench.data.cache import cache_folder, cache_limit, cache_size, trim_cache

    if clear:
        freed, left = trim_cache(0)
        kept = f", {decimal(left)} kept for running sweeps" * bool(left)
        print(f"{cache_folder()}: {decimal(freed)} freed{kept}")
    else:
        print(f"{cache_folder()}: {decimal(cache_size())} of {decimal(cache_limit())}")
