"""Holding a sandbox to its limits, by what its own /proc and its writable folders show."""

import os
import re
import select
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event

from workbench.challenges.programs.limits import MB, Failure, Limits

SAMPLE_SECONDS = 0.02
FILE_BYTES = 1024  # about what the kernel spends on a file, however empty
RESIDENT = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s*(\d+)", re.MULTILINE)
PROPORTIONAL = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s*(\d+)", re.MULTILINE)

Process = Sequence[Path]  # the folder of each of its threads


class Watch:
    def __init__(self, limits: Limits, proc: Path, output: Path, scratch: Sequence[Path]) -> None:
        self.limits, self.proc, self.output, self.scratch = limits, proc, output, scratch
        self.began, self.peak, self.log = time.monotonic(), 0, bytearray()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began

    def until_end(self, bwrap: "subprocess.Popen[bytes]", stop: Event) -> Failure | None:
        sampled = 0.0
        while bwrap.poll() is None and not stop.is_set():
            if self.read_log(bwrap, SAMPLE_SECONDS) == b"":
                time.sleep(0.001)  # it is ending
            if self.seconds > self.limits.seconds:
                return Failure.time
            if self.seconds - sampled >= SAMPLE_SECONDS or self.log_is_over:
                if failure := self.broken_limit():
                    return failure
                sampled = self.seconds
        return None

    def read_log(self, bwrap: "subprocess.Popen[bytes]", patience: float) -> bytes | None:
        assert bwrap.stdout
        waiting = select.poll()
        waiting.register(bwrap.stdout, select.POLLIN)
        if not waiting.poll(1000 * patience):
            return None
        self.log += (more := os.read(bwrap.stdout.fileno(), 1 << 16))
        return more

    @property
    def log_is_over(self) -> bool:
        return len(self.log) > self.limits.log_mb * MB

    def broken_limit(self) -> Failure | None:
        running, limits = processes(self.proc), self.limits
        files = sum(map(_stored_bytes, self.scratch))
        memory = files + sum(map(_resident_bytes, running))
        if memory > self.peak and len(running) > 1:
            memory = files + sum(map(_proportional_bytes, running))
        self.peak = max(self.peak, memory)
        broken = {
            Failure.processes: sum(map(len, running)) > limits.processes,
            Failure.memory: self.peak > limits.memory_mb * MB,
            Failure.output: _stored_bytes(self.output) > limits.output_mb * MB,
            Failure.log: self.log_is_over,
        }
        return next((failure for failure, is_broken in broken.items() if is_broken), None)


def processes(proc: Path) -> list[Process]:
    """All but the first, which is bubblewrap's."""
    found: list[Process] = []
    for folder in proc.iterdir():
        if folder.name.isdecimal() and folder.name != "1":
            with suppress(OSError):  # it has ended
                found.append(list((folder / "task").iterdir()))
    return found


def _resident_bytes(process: Process) -> int:
    """Without mapped files, which the kernel can drop. Pages shared since a fork count in full."""
    return _total(process, "status", RESIDENT)


def _proportional_bytes(process: Process) -> int:
    """With its share of each shared page. Slower to read."""
    return _total(process, "smaps_rollup", PROPORTIONAL) or _resident_bytes(process)


def _total(process: Process, file: str, fields: re.Pattern[bytes]) -> int:
    for thread in process:  # the first may have ended before the others
        with suppress(OSError):
            if kibibytes := fields.findall((thread / file).read_bytes()):
                return 1024 * sum(map(int, kibibytes))
    return 0


def _stored_bytes(tmpfs: Path) -> int:
    facts = os.statvfs(tmpfs)
    files = facts.f_files - facts.f_ffree - 1
    return (facts.f_blocks - facts.f_bfree) * facts.f_frsize + files * FILE_BYTES
