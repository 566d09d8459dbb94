"""A stranger's folder or zip, as plain files that nobody else can change."""

import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from workbench.challenges.archives import unpacked
from workbench.formats.extensions import extension
from workbench.messages import UserError

MAX_BYTES = 5_000_000_000
MAX_FILES = 20_000


@contextmanager
def private_copy(submission: Path) -> Iterator[Path]:
    """What is scored is then what was checked."""
    if submission.is_file():
        with unpacked(submission, MAX_BYTES, MAX_FILES) as folder:
            yield folder
    elif submission.is_dir():
        with tempfile.TemporaryDirectory(prefix="workbench-") as name:
            for path in _plain_masks(submission):
                target = name / path.relative_to(submission)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, target, follow_symlinks=False)
            yield Path(name)
    else:
        raise UserError(f"{submission} is neither a folder nor a zip. Check the path.")


def mask_files(folder: Path) -> list[Path]:
    """At any depth, without hidden files and what macOS adds to a zip."""
    return sorted(
        path
        for path in folder.rglob("*")
        if extension(path)
        and not path.is_dir()
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    )


def _plain_masks(folder: Path) -> list[Path]:
    paths = list(islice(folder.rglob("*"), MAX_FILES + 1))  # does not descend through links
    for path in paths:
        facts = path.lstat()
        if not (
            stat.S_ISDIR(facts.st_mode) or (stat.S_ISREG(facts.st_mode) and facts.st_nlink == 1)
        ):
            raise UserError(f"{path} is a link or a special file. Submit plain copies, or a zip.")
    if len(paths) > MAX_FILES or sum(path.lstat().st_size for path in paths) > MAX_BYTES:
        raise UserError(
            f"{folder} is over the limit of {MAX_FILES:,} files or {MAX_BYTES // 10**9} GB. "
            "Submit only the masks, compressed."
        )
    return mask_files(folder)
