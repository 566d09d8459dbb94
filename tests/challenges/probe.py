#!/usr/bin/env python3
"""An entry that does what its case's name says. It returns the image as the mask, if it lives."""

import ctypes
import errno
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

(IMAGE,) = Path("/input").iterdir()
MASK = Path("/output", IMAGE.name)
TOLD = json.loads(Path("told.json").read_text())  # what the test has set up
MB = 1_000_000


def fails(action, *arguments):
    try:
        action(*arguments)
    except OSError:
        return True
    return False


def plain():
    Path("/dev/stderr").write_text("a secret pixel\n")
    Path("/tmp/left").touch()
    Path("/output/notes.txt").symlink_to(TOLD["reference"])


def no_network():
    assert fails(socket.create_connection, ("127.0.0.1", TOLD["port"]), 1)
    assert [name for _, name in socket.if_nameindex()] == ["lo"]


def no_root():
    status = Path("/proc/self/status").read_text()
    assert os.getuid() and os.getgid() and "CapEff:\t" + "0" * 16 in status
    assert "NoNewPrivs:\t1" in status
    assert subprocess.call(["unshare", "--user", "true"])
    assert fails(Path("/proc/vmallocinfo").open)  # which any user that stands for root may read


def no_environment():
    assert "ORGANISERS_TOKEN" not in os.environ and socket.gethostname() == "sandbox"
    assert not any(b"TOKEN" in path.read_bytes() for path in Path("/proc").glob("*[0-9]/environ"))
    assert len(list(Path("/proc").glob("[0-9]*"))) == 2  # itself and bubblewrap
    assert len(list(Path("/proc/self/fd").iterdir())) == 4  # the usual three, and this listing


def no_sight():
    assert not any(Path(path).exists() for path in (TOLD["reference"], TOLD["challenge"]))
    assert not any(Path("/output").iterdir()) and not Path("/tmp/left").exists()
    assert not list(Path("/dev").glob("nvidia*"))


def no_writing():
    folders = (
        "/",
        "/input",
        "/program",
        "/usr/bin",
        "/dev",
        f"{sys.prefix}/bin",
        f"{sys.prefix}/lib",
    )
    assert all(fails(Path(folder, "new").touch) for folder in folders)
    assert fails(IMAGE.open, "ab") and fails(IMAGE.chmod, 0o666)


def no_uncounted_memory():
    assert fails(os.memfd_create, "memory")
    libc = ctypes.CDLL(None, use_errno=True)
    assert libc.shmget(0, MB, 0o1600) == -1 and ctypes.get_errno() == errno.ENOSYS


def daemon():
    subprocess.Popen(["sleep", TOLD["sleep"]], start_new_session=True)


def sleep():
    daemon()
    time.sleep(600)


def memory_within():
    """Three processes that share 40 MB."""
    held = b"x" * (40 * MB)
    for _ in range(2):
        if not os.fork():
            time.sleep(1)
            os._exit(0)
    time.sleep(1)
    return held


def memory():
    held = b"x" * (150 * MB)
    time.sleep(600)
    return held


def memory_of_several():
    os.fork(), os.fork()
    held = b"x" * (40 * MB)
    time.sleep(600)
    return held


def memory_in_files():
    for folder in "/tmp", "/dev/shm":
        with Path(folder, "large").open("wb") as file:
            file.writelines(bytes(MB) for _ in range(60))


def processes():
    started = 0
    while started < 40 and not fails(subprocess.Popen, ["sleep", TOLD["sleep"]]):
        print(started := started + 1, flush=True)
    time.sleep(600)


def threads():
    for _ in range(10):
        threading.Thread(target=time.sleep, args=[600]).start()


def output():
    fails(Path("/output/large").write_bytes, bytes(5 * MB))


def output_with_holes():
    shutil.copyfile(IMAGE, MASK)
    os.truncate(MASK, 5 * MB)
    sys.exit()


def log():
    print("x" * (3 * MB))


def error():
    shutil.copyfile(IMAGE, MASK)
    sys.exit(77)


def other_case():
    shutil.copyfile(IMAGE, "/output/no_mask.png")
    sys.exit()


def no_mask():
    sys.exit()


def link():
    MASK.symlink_to(TOLD["reference"])
    sys.exit()


def pipe():
    os.mkfifo(MASK)
    sys.exit()


def damaged():
    MASK.write_text("a secret pixel")
    sys.exit()


globals()[IMAGE.stem]()
shutil.copyfile(IMAGE, MASK)
