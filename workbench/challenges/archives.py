"""Unpacking a zip that a stranger made."""

import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from workbench.messages import UserError

# zipfile inflates the other methods without a bound, so one read could fill the memory.
METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
ENCRYPTED = 0x41  # flag bits
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError)


@contextmanager
def unpacked(archive: Path, max_bytes: int, max_members: int) -> Iterator[Path]:
    """Yield a private, temporary folder that holds the zip's files, and nothing but plain files."""
    with tempfile.TemporaryDirectory(prefix="workbench-") as folder:
        try:
            with zipfile.ZipFile(archive) as source:
                _unpack(source, Path(folder), max_bytes, max_members)
        except DAMAGE as error:
            raise UserError(f"{archive} is not a sound zip ({error}). Zip it again.") from error
        yield Path(folder)


def _unpack(source: zipfile.ZipFile, folder: Path, max_bytes: int, max_members: int) -> None:
    archive, members = source.filename, source.infolist()
    if len(members) > max_members:
        raise UserError(
            f"{archive} holds {len(members):,} entries, and the limit is {max_members:,}. "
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
