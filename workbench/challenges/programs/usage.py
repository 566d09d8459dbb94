"""What a sandbox uses at this moment, read from its own /proc and its writable folders."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

FILE_BYTES = 1024  # about what the kernel spends on a file, however empty
RESIDENT = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s*(\d+)", re.MULTILINE)
PROPORTIONAL = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s*(\d+)", re.MULTILINE)

Process = Sequence[Path]  # the folder of each of its threads


def processes(proc: Path) -> list[Process]:
    """All but the first, which is bubblewrap's."""
    found: list[Process] = []
    for folder in proc.iterdir():
        if folder.name.isdecimal() and folder.name != "1":
            with suppress(OSError):  # it has ended
                found.append(list((folder / "task").iterdir()))
    return found


def resident_bytes(process: Process) -> int:
    """Without mapped files, which the kernel can drop. Pages shared since a fork count in full."""
    return _total(process, "status", RESIDENT)


def proportional_bytes(process: Process) -> int:
    """With its share of each shared page. Slower to read."""
    return _total(process, "smaps_rollup", PROPORTIONAL) or resident_bytes(process)


def _total(process: Process, file: str, fields: re.Pattern[bytes]) -> int:
    for thread in process:  # the first may have ended before the others
        with suppress(OSError):
            if kibibytes := fields.findall((thread / file).read_bytes()):
                return 1024 * sum(map(int, kibibytes))
    return 0


def stored_bytes(tmpfs: Path) -> int:
    facts = os.statvfs(tmpfs)
    files = facts.f_files - facts.f_ffree - 1
    return (facts.f_blocks - facts.f_bfree) * facts.f_frsize + files * FILE_BYTES
