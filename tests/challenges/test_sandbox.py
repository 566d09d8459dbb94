"""Every guard and limit, for an organiser who is root and for one who is not."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from challenges.entry_programs import COPY, case_runs, docker_archive, make_challenge, needs_sandbox
from mask_files import GUESS, TRUTH, dice
from sweep.tiny import wait_until

import workbench
from workbench.challenges.programs.limits import Failure
from workbench.store.store import Store

pytestmark = [needs_sandbox, pytest.mark.slow]

PASSING = [
    *("plain", "no_network", "no_root", "no_environment", "no_sight", "no_writing"),
    *("no_uncounted_memory", "daemon", "memory_within"),
]
EXPECTED = {
    **dict.fromkeys(PASSING, ""),
    **dict.fromkeys(["memory", "memory_of_several", "memory_in_files"], Failure.memory),
    **dict.fromkeys(["processes", "threads"], Failure.processes),
    **dict.fromkeys(["output", "output_with_holes"], Failure.output),
    **dict.fromkeys(["no_mask", "other_case"], Failure.no_mask),
    **dict.fromkeys(["link", "pipe", "damaged"], Failure.bad_mask),
    "log": Failure.log,
    "error": Failure.error,
}
LIMITS = "--max-memory", 100, "--max-processes", 10, "--max-output", 2, "--max-seconds", 60
SLEEP = f"600.{os.getpid()}"  # by which this test knows its own
USER = 54321


@dataclass
class Organiser:
    folder: Path
    before: list[str]  # the words that run a command as this user
    listener: socket.socket

    def prepare(self, name, cases, *options):
        contest = make_challenge(root := self.folder / name, cases, *options)
        (root / "entry").mkdir()
        shutil.copy(Path(__file__).with_name("probe.py"), root / "entry/run")
        told = {"port": self.listener.getsockname()[1], "sleep": SLEEP, "challenge": str(contest)}
        told["reference"] = str(contest / f"private/references/{cases[0]}.png")
        (root / "entry/told.json").write_text(json.dumps(told))
        if self.before:
            subprocess.check_call(["chown", "-R", str(USER), self.folder])
        return contest

    def start(self, contest):
        words = "challenge", "submit", contest, "--program", "entry", "--participant", "Team A"
        return subprocess.Popen(
            [*self.before, sys.executable, "-m", "workbench", *words, "--jobs", "2"],
            cwd=contest.parent,
            env=os.environ | {"ORGANISERS_TOKEN": "secret", "HOME": str(self.folder)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            umask=0o077,
        )

    def submit(self, contest):
        said, _ = (command := self.start(contest)).communicate()
        assert command.returncode == 0, said
        return said


def as_another_user():
    """In a view of the files in which that user can reach this Python, wherever root keeps it."""
    words = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/"]
    needed = {Path(sys.base_prefix), Path(sys.prefix), Path(workbench.__file__).parents[1]}
    closed = {path: [p for p in path.parents if not p.stat().st_mode & 1] for path in needed}
    for top in {parents[-1] for parents in closed.values() if parents}:
        words += ["--tmpfs", top]
    for path in filter(closed.get, sorted(needed)):
        words += ["--dir", path, "--ro-bind", path, path]
    user = f"--reuid={USER}", f"--regid={USER}", "--clear-groups", "--pdeathsig=KILL"
    return [*words, "unshare", "--fork", "setpriv", *user]


@pytest.fixture(scope="module", params=["root", "user"])
def organiser(request):
    if request.param == "root" and os.geteuid():
        pytest.skip("needs root")
    before = as_another_user() if request.param == "user" and not os.geteuid() else []
    with tempfile.TemporaryDirectory() as name, socket.create_server(("127.0.0.1", 0)) as listener:
        yield Organiser(Path(name), before, listener)


@pytest.fixture(scope="module")
def probed(organiser):
    contest = organiser.prepare("probed", list(EXPECTED), *LIMITS)
    return contest, organiser.submit(contest)


def log_of(contest, case):
    return next(contest.glob(f"private/runs/*/logs/{case}.log")).read_text()


def sleepers():
    """The parent of each `sleep` that the probe has started."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if path.read_bytes() == f"sleep\0{SLEEP}\0".encode():
                found.append(int(path.with_name("stat").read_text().split()[3]))
    return found


@pytest.mark.parametrize("case", EXPECTED)
def test_guard(probed, case):
    contest, _ = probed
    assert case_runs(contest)["failure"][case] == EXPECTED[case], log_of(contest, case)[-2000:]
    scores = Store(contest / "private/records").scores().set_index("case")["value"]
    assert scores[case] == pytest.approx(0 if EXPECTED[case] else dice(TRUTH, GUESS))


def test_nothing_gets_out_or_is_left(organiser, probed):
    organiser.listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        organiser.listener.accept()
    assert not sleepers()
    assert int(log_of(probed[0], "processes").split()[-1]) <= 10
    assert len(log_of(probed[0], "log")) == 1_000_000


def test_the_entrant_learns_only_the_kinds_of_failure(probed):
    contest, said = probed
    assert log_of(contest, "plain") == "a secret pixel\n"
    (feedback,) = contest.glob("private/feedback/*")
    page = feedback.read_text().replace("<wbr>", "")
    for text in " ".join(said.split()), page:
        assert "3 cases over the memory limit" in text and "1 case ending in an error" in text
        assert not any(each in text for each in ("secret pixel", "exit status", "/output", " MB"))


def test_time_and_peak_memory_are_recorded(probed):
    runs = case_runs(probed[0])
    assert (
        40 < runs["peak_memory_mb"]["memory_within"] < 70 and runs["seconds"]["memory_within"] > 1
    )


def test_the_time_limit_ends_all_that_was_started(organiser):
    contest = organiser.prepare("slow", ["sleep"], "--max-seconds", 1)
    assert "1 case over the time limit" in organiser.submit(contest)
    assert 1 <= case_runs(contest)["seconds"]["sleep"] < 30 and not sleepers()


def test_a_killed_evaluation_leaves_nothing_running_and_resumes(organiser):
    contest = organiser.prepare("killed", ["plain", "sleep"])
    command = organiser.start(contest)
    wait_until(
        lambda: sleepers() and list(contest.glob("private/runs/*/progress/*/plain.json")), 60
    )
    command.send_signal(signal.SIGKILL)
    command.communicate()
    wait_until(lambda: not sleepers(), 30)
    assert not Store(contest / "private/records").versions
    (log,) = contest.glob("private/runs/*/logs/*")
    log.write_text("of the first time")
    command = organiser.start(contest)
    wait_until(sleepers, 60)
    os.kill(sleepers()[0], signal.SIGKILL)  # the program, which would wait for minutes
    assert "Resuming after 1 finished case" in command.communicate()[0]
    assert log.read_text() == "of the first time"
    assert case_runs(contest)["failure"].to_dict() == {"plain": "", "sleep": Failure.error}
    assert not list(contest.glob("private/runs/*/progress"))


def test_an_image_is_unpacked_and_run_by_either_organiser(organiser):
    contest = organiser.prepare("image", ["plain"])
    shutil.rmtree(entry := contest.parent / "entry")
    docker_archive(entry, {"Cmd": ["sh", "-c", COPY]}).chmod(0o644)
    organiser.submit(contest)
    assert case_runs(contest)["failure"]["plain"] == "", log_of(contest, "plain")
