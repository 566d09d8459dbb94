from typing import Annotated

from typer import Option


def command(
    clear: Annotated[bool, Option("--clear", help="Empty it. Not while a sweep runs.")] = False,
) -> None:
    """Show where decoded images and tiles are cached, and how much space they take.

    The next sweep rebuilds what it needs. WORKBENCH_CACHE names another place.

    \b
    Example:
      workbench cache
      workbench cache --clear
    """
    from rich.filesize import decimal

    from workbench.data.cache import cache_folder, cache_size, clear_cache

    size = decimal(cache_size())
    if clear:
        clear_cache()
    print(f"{cache_folder()}: {size}" + " freed" * clear)
