"""One run of a program under bubblewrap, watched from outside until nothing of it is left."""

import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any

from workbench.challenges.programs.limits import MB, Failure, Limits
from workbench.challenges.programs.mounts import Mounts, read_only, tool
from workbench.challenges.programs.system_calls import PROCESSORS, seccomp_filter
from workbench.challenges.programs.usage import Watch, processes
from workbench.messages import UserError
from workbench.tables.escaping import one_line

NOBODY = 65534
SETUP_SECONDS = 60
OLDEST_LINUX = 5, 14  # which counts processes by user namespace
ISOLATION = "--unshare-all", "--unshare-user", "--die-with-parent", "--new-session"
RESERVED = ("input", "output", "tmp", "proc", "dev", "sys", "nvidia")  # whatever an image has there
DRIVER = ("libcuda.so", "libnvidia-")


@dataclass(frozen=True)
class Program:
    command: Sequence[str]
    mounts: Mounts
    environment: Mapping[str, str]
    folder: str  # where it starts
    digest: str


@dataclass(frozen=True)
class Finished:
    failure: Failure | None
    status: int
    seconds: float
    peak_bytes: int
    log: bytes
    output: Path  # the program's own folder: any file in it may be a link


def require_sandbox(limits: Limits) -> None:
    if sys.platform != "linux" or platform.machine() not in PROCESSORS:
        raise UserError(
            "Programs run only in a sandbox, which needs Linux on x86-64 or ARM64, and bubblewrap. "
            "Move the challenge to such a machine."
        )
    if tuple(map(int, platform.release().replace("-", ".").split(".")[:2])) < OLDEST_LINUX:
        raise UserError(f"The sandbox needs Linux 5.14 or later, and this is {platform.release()}.")
    tool("bwrap", "bubblewrap")
    if limits.gpu and not Path("/dev/nvidiactl").exists():
        raise UserError("The challenge gives programs a GPU, and this machine has no NVIDIA GPU.")


@contextmanager
def sandboxed(
    program: Program, inputs: Sequence[Path], limits: Limits, threads: int, stop: Event
) -> Iterator[Finished]:
    """Run the program to its end. Its output can be read until the block is left."""
    with ExitStack() as stack:
        bwrap, first, release = _start(stack, program, inputs, limits, threads)
        root = Path(f"/proc/{first}/root")
        try:
            _await_setup(bwrap, root / "input" / inputs[0].name, inputs[0])
            # An open folder outlasts the sandbox, and cannot be swapped for a link.
            proc, output, *scratch = (
                Path(f"/proc/self/fd/{_closing(stack, os.open(root / name, os.O_DIRECTORY))}")
                for name in ("proc", "output", "tmp", "dev/shm")
            )
            _cap_processes(first, limits)
        except BaseException:
            if bwrap.poll() is None:
                os.kill(first, signal.SIGKILL)
            raise
        watch = Watch(limits, proc, output, scratch)
        try:
            os.write(release, b"1")
            failure = watch.until_end(bwrap, stop)
        finally:
            seconds = watch.seconds
            with suppress(ProcessLookupError):
                if (proc / "1").exists():  # the kernel ends a namespace's processes with its first
                    os.kill(first, signal.SIGKILL)
            while processes(proc):
                time.sleep(0.001)
        if (status := bwrap.wait()) < 0 or stop.is_set():
            raise UserError("The sandbox was stopped from outside. Repeat the command to resume.")
        while watch.read_log(bwrap, 0):
            pass
        failure = failure or watch.broken_limit() or (Failure.error if status else None)
        log = bytes(watch.log[: limits.log_mb * MB])
        yield Finished(failure, status, seconds, watch.peak, log, output)


def _closing(stack: ExitStack, descriptor: int) -> int:
    stack.callback(os.close, descriptor)
    return descriptor


def _start(
    stack: ExitStack, program: Program, inputs: Sequence[Path], limits: Limits, threads: int
) -> tuple["subprocess.Popen[bytes]", int, int]:
    """Returns bubblewrap, the sandbox's first process, and where to write to let the program go."""
    rules = stack.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
    rules.write(seccomp_filter())
    rules.seek(0)
    _, release = (_closing(stack, end) for end in os.pipe())
    # Open both ways, it never reads as ended: our death cannot let a program go unwatched.
    hold = _closing(stack, os.open(f"/proc/self/fd/{release}", os.O_RDWR))
    told, tell = os.pipe()
    report = stack.enter_context(os.fdopen(told, "rb"))
    passed = {"--seccomp": rules.fileno(), "--block-fd": hold, "--info-fd": tell}
    try:
        options = [str(each) for pair in passed.items() for each in pair]
        bwrap = subprocess.Popen(
            _command(program, inputs, limits, threads, options),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=list(passed.values()),
            env={},
            cwd="/",
            start_new_session=True,  # or Ctrl-C would pass for the program's failure
        )
    finally:
        os.close(tell)
    stack.enter_context(bwrap)
    stack.callback(bwrap.kill)
    assert bwrap.stdout
    os.fchmod(bwrap.stdout.fileno(), 0o666)  # so that another user can open /dev/stdout
    text = b""
    for line in report:
        if b"}" in (text := text + line):
            return bwrap, json.loads(text)["child-pid"], release
    raise _no_sandbox(bwrap.communicate()[0])


def _command(
    program: Program, inputs: Sequence[Path], limits: Limits, threads: int, options: Sequence[str]
) -> list[str]:
    bwrap, cpus = tool("bwrap", "bubblewrap"), Path("/sys/devices/system/cpu")
    mounts = {**program.mounts, **{Path("/input", f.name): f.resolve() for f in inputs}, cpus: cpus}
    environment = {"LANG": "C.UTF-8", **program.environment}
    environment |= {"HOME": "/tmp", "TMPDIR": "/tmp", "USER": "nobody"}
    environment["OMP_NUM_THREADS"] = str(threads)
    arguments = [*ISOLATION, "--disable-userns", "--hostname", "sandbox", *options]
    arguments += ["--uid", str(NOBODY), "--gid", str(NOBODY), "--proc", "/proc", "--dev", "/dev"]
    sizes = {"/tmp": limits.memory_mb, "/dev/shm": limits.memory_mb, "/output": limits.output_mb}
    for folder, size in sizes.items():  # with room to go over, which is how that is noticed
        arguments += ["--size", str((size + 1) * MB), "--tmpfs", folder]
    if limits.gpu:
        for device in Path("/dev").glob("nvidia*"):
            arguments += ["--dev-bind", str(device), str(device)]
        mounts |= _driver_libraries()
        others = environment.get("LD_LIBRARY_PATH")
        environment["LD_LIBRARY_PATH"] = f"/nvidia:{others}" if others else "/nvidia"
    before, mounts = _leaving_root(bwrap, mounts) if os.geteuid() == 0 else ([], mounts)
    arguments += [*read_only(mounts), "--remount-ro", "/dev", "--remount-ro", "/"]
    arguments += [each for pair in environment.items() for each in ("--setenv", *pair)]
    return [*before, bwrap, *arguments, "--chdir", program.folder, "--", *program.command]


def _leaving_root(bwrap: str, mounts: Mounts) -> tuple[list[str], dict[Path, Path]]:
    """The words that start the sandbox as `nobody`, and the mounts as that user can reach them.

    Root under another name would still own the system's files, and have no limit on processes.
    """
    bound = [inside for inside, path in mounts.items() if not path.is_symlink()]
    moved = {inside: Path("/tmp", uuid.uuid4().hex) for inside in bound}
    words = [bwrap, "--die-with-parent", "--dev-bind", "/", "/", "--tmpfs", "/tmp"]
    words += read_only({moved[inside]: mounts[inside] for inside in bound})
    user = f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"
    # bubblewrap gives up its privileges, and only a parent that keeps them takes another user's
    # process with it when it dies.
    words += [tool("unshare", "util-linux"), "--fork"]
    return [*words, tool("setpriv", "util-linux"), *user], {**mounts, **moved}


def _driver_libraries() -> Mounts:
    """An image brings CUDA, but the driver's libraries must match the machine's kernel."""
    listed = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True, check=True)
    lines = (line.strip() for line in listed.stdout.splitlines())
    paths = [Path(s.split(" => ")[1]) for s in lines if s.startswith(DRIVER) and "64)" in s]
    return {Path("/nvidia", path.name): path.resolve() for path in paths}


def _await_setup(bwrap: "subprocess.Popen[bytes]", inside: Path, outside: Path) -> None:
    """The input shows under the first process's root once that root is the sandbox's."""
    deadline = time.monotonic() + SETUP_SECONDS
    while bwrap.poll() is None:
        with suppress(OSError):
            if inside.samefile(outside):
                return
        if time.monotonic() > deadline:
            raise _no_sandbox(f"{inside} cannot be reached".encode())
        time.sleep(0.002)
    raise _no_sandbox(bwrap.communicate()[0])


def _cap_processes(first: int, limits: Limits) -> None:
    """Only now, since a cap from before the namespace would count all the organiser's processes."""
    most = limits.processes + 2  # with bubblewrap's, and one over, which is how that is noticed
    command = [tool("prlimit", "util-linux"), f"--pid={first}", f"--nproc={most}", "--core=0"]
    owner: dict[str, Any] = {"user": NOBODY, "group": NOBODY} if os.geteuid() == 0 else {}
    if (done := subprocess.run(command, capture_output=True, **owner)).returncode:
        raise _no_sandbox(done.stderr)
    with suppress(PermissionError):  # if memory runs out, the kernel ends the program first
        Path(f"/proc/{first}/oom_score_adj").write_text("1000")


def _no_sandbox(said: bytes) -> UserError:
    return UserError(
        f"The sandbox cannot be made ({one_line(said.decode(errors='replace')).strip()}), so "
        "nothing was run. It needs bubblewrap 0.8 or later, and user namespaces for users other "
        "than root."
    )
