"""Private copies of a zip or a folder that is not trusted, within limits on its size."""

import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path, PureWindowsPath

from workbench.messages import UserError
from workbench.tables.escaping import one_line

# zipfile inflates the other methods without a bound, so one read could fill the memory.
METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
ENCRYPTED = 0x41  # flag bits
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError)


@contextmanager
def unpacked(source: Path, max_bytes: int, max_files: int) -> Iterator[Path]:
    """Yield a temporary folder with the files of a zip or a folder, and nothing but plain files."""
    with tempfile.TemporaryDirectory(prefix="workbench-") as folder:
        (copy_folder if source.is_dir() else unzip)(source, Path(folder), max_bytes, max_files)
        yield Path(folder)


def copy_folder(
    source: Path, copy: Path, max_bytes: int, max_files: int, keep_links: bool = False
) -> None:
    """Into an empty folder. A symbolic link is never followed."""
    paths = {path: path.lstat() for path in islice(source.rglob("*"), max_files + 1)}
    if len(paths) > max_files or sum(facts.st_size for facts in paths.values()) > max_bytes:
        raise UserError(
            f"{source} is over the limit of {max_files:,} files or {max_bytes // 10**9} GB. "
            "Leave out what the submission does not need."
        )
    for path, facts in sorted(paths.items()):
        target = copy / path.relative_to(source)
        is_plain = stat.S_ISREG(facts.st_mode) and facts.st_nlink == 1
        if stat.S_ISDIR(facts.st_mode):
            target.mkdir()
        elif is_plain or (keep_links and stat.S_ISLNK(facts.st_mode)):
            shutil.copyfile(path, target, follow_symlinks=False)
        else:
            raise UserError(
                f"{one_line(str(path))} is a {'hard ' * keep_links}link or a special file. Submit "
                "plain copies, or a zip."
            )


def unzip(archive: Path, folder: Path, max_bytes: int, max_files: int) -> None:
    try:
        with zipfile.ZipFile(archive) as source:
            _unzip(source, folder, max_bytes, max_files)
    except DAMAGE as error:
        raise UserError(f"{archive} is not a readable zip ({error}). Zip it again.") from error


def _unzip(source: zipfile.ZipFile, folder: Path, max_bytes: int, max_files: int) -> None:
    archive, members = source.filename, source.infolist()
    if len(members) > max_files:
        raise UserError(
            f"{archive} holds {len(members):,} entries, and the limit is {max_files:,}. "
            "Zip only the files of the submission."
        )
    for member in members:
        if fault := _fault(member):
            raise UserError(
                f"{archive}: {member.filename!r} {fault}. Zip plain files, by relative paths, "
                "with the usual (deflate) compression and no password."
            )
    # zipfile reads no further than the size that an entry declares.
    if sum(member.file_size for member in members) > max_bytes:
        raise UserError(
            f"{archive} unpacks to more than the limit of {max_bytes / 1e6:,.0f} MB. "
            "Zip only the files of the submission, and store them compressed."
        )
    for member in members:
        if member.filename.endswith(("/", "\\")):
            continue
        target = folder.joinpath(*PureWindowsPath(member.filename).parts)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            file = target.open("xb")
        except (FileExistsError, NotADirectoryError) as error:
            raise UserError(
                f"{archive}: {member.filename!r} clashes with another entry. Keep one of them."
            ) from error
        with file, source.open(member) as stream:
            shutil.copyfileobj(stream, file)


def _fault(member: zipfile.ZipInfo) -> str | None:
    path = PureWindowsPath(member.filename)  # takes both slashes as separators, and knows drives
    if path.anchor or ".." in path.parts or ":" in member.filename:
        return "leads outside the zip's own folder"
    if len(path.parts) > 16 or any(len(part.encode()) > 255 for part in path.parts):
        return "has too long a path"
    if stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
        return "is a link or a special file"
    if member.flag_bits & ENCRYPTED:
        return "is encrypted"
    if member.compress_type not in METHODS:
        return "uses an unusual compression method"
    return None
