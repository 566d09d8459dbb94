import hashlib
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from data_sets import digests, load, photograph, refused, write_folder
from mask_files import TRUTH, save
from support import cli

from workbench.data import decoding, layers
from workbench.data.cache import cache_folder, cached, trim_cache
from workbench.data.decoding import Decoded
from workbench.files import array_digest, file_digest
from workbench.formats import images
from workbench.messages import UserError


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))


def decode_image(path):
    return decoding.decode_image([path], file_digest(path), None)


def test_a_warm_cache_loads_a_copy_without_touching_any_pixel(tmp_path, monkeypatch):
    cold = digests(load(write_folder(tmp_path / "one")))
    for owner, reader in (images, "read_image"), (layers, "read_on_grid"), (Decoded, "read"):
        monkeypatch.delattr(owner, reader)
    assert digests(load(shutil.copytree(tmp_path / "one", tmp_path / "copy"))) == cold


def test_other_content_is_noticed_under_the_same_name_size_and_time(tmp_path):
    path = save(tmp_path / "x.bmp", photograph(1))
    decode_image(path)
    before = path.stat()
    save(path, photograph(2))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert np.array_equal(decode_image(path).read(), photograph(2))


def test_a_file_that_changes_while_it_is_read_leaves_nothing_behind(tmp_path, monkeypatch):
    path, read = save(tmp_path / "x.png", photograph(1)), images.read_image
    with monkeypatch.context() as patch, pytest.raises(UserError, match="changed while"):
        patch.setattr(images, "read_image", lambda path, _: read(save(path, photograph(2))))
        decode_image(path)
    assert np.array_equal(decode_image(save(path, photograph(1))).read(), photograph(1))


def test_each_digest_follows_only_its_own_cases(tmp_path):
    root = write_folder(tmp_path / "data")
    before = digests(load(root))
    for split, name, same in (
        ("train", "a", [False, True]),
        ("val", "c", [False, False]),
        ("test", "d", [True, False]),
    ):
        save(root / split / f"masks/{name}.png", ~TRUTH)
        before, earlier = digests(load(root)), before
        assert [now == then for now, then in zip(before, earlier, strict=True)] == same


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_an_image_is_mapped_from_disk_in_its_own_depth(tmp_path, dtype):
    image = (photograph(1, TRUTH.shape, np.uint16) / 1.5).astype(np.uint32).astype(dtype)
    stored = decode_image(save(tmp_path / "x.tif", image)).read()
    assert isinstance(stored, np.memmap) and stored.dtype == dtype and stored.mode == "r"
    assert np.array_equal(stored[..., 0], image)


def test_what_a_scratch_cleaner_removes_is_made_again(tmp_path):
    path = save(tmp_path / "x.png", photograph(1))
    decode_image(path)
    next(cache_folder().glob("*.npy")).unlink()
    assert np.array_equal(decode_image(path).read(), photograph(1))


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_the_cache_is_private_even_if_its_folder_was_not():
    assert cache_folder().stat().st_mode & 0o777 == 0o700
    cache_folder().chmod(0o777)
    assert cache_folder().stat().st_mode & 0o777 == 0o700


def test_a_place_that_cannot_hold_the_cache_names_the_variable(tmp_path):
    (tmp_path / "cache").touch()
    assert "Set WORKBENCH_CACHE" in refused(write_folder(tmp_path / "data"))


def test_a_failed_write_is_not_cached():
    def fail(draft):
        draft.write_text("half")
        raise OSError

    with pytest.raises(OSError):
        cached("x.txt", fail)
    assert cached("x.txt", lambda draft: draft.write_text("whole")).read_text() == "whole"


RACER = """
import sys
from workbench.formats import images
from workbench.data.dataset import DataSpec, load_dataset
from workbench.files import array_digest
print("ready", flush=True)
sys.stdin.read()
cases = load_dataset(DataSpec("folder", sys.argv[1])).cases
print(*(array_digest(case.read_image()) for case in cases))
"""


def test_processes_that_fill_a_cache_while_it_is_cleared_all_read_the_right_pixels(tmp_path):
    cases = {"train": "abcdefghijklmnop", "val": "q", "test": "r"}
    command = [sys.executable, "-c", RACER, write_folder(tmp_path / "data", cases=cases)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    racers = [subprocess.Popen(command, **pipes) for _ in range(3)]
    assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 3
    for racer in racers:
        racer.stdin.close()
    while any(racer.poll() is None for racer in racers):
        trim_cache(0)
        time.sleep(0.005)
    expected = [array_digest(photograph(name)) for name in "".join(cases.values())]
    for racer in racers:
        with racer:
            assert racer.stdout.read().split() == expected


def test_an_edited_decoder_decodes_again_and_moves_no_id(tmp_path, monkeypatch):
    before = load(write_folder(tmp_path / "data"))
    monkeypatch.setattr(decoding, "DECODING_DIGEST", "with a new comment")
    after = load(tmp_path / "data")
    assert after.cases[0].image.stem != before.cases[0].image.stem
    assert digests(after) == digests(before)


@pytest.mark.parametrize("dtype", [None, "float32"])
def test_a_digest_is_that_of_the_cast_array_in_row_order(dtype):
    values = np.random.default_rng(0).integers(-999, 999, (70, 60, 50), np.int16)
    for view in values, values.T, values[::-1, :, ::-2], values > 0, values[:0]:
        cast = np.ascontiguousarray(view, dtype)
        whole = hashlib.sha256(f"{cast.dtype}{cast.shape}".encode() + cast.tobytes())
        assert array_digest(view, dtype) == whole.hexdigest()


def megabyte(draft):
    draft.write_bytes(bytes(10**6))


def entries():
    return "".join(sorted(path.name for path in cache_folder().glob("?")))


def left_by_earlier_sweeps(names):
    for age, name in enumerate(reversed(names), 1):
        megabyte(cache_folder() / name)
        os.utime(cache_folder() / name, (1e9 - age, 1e9 - age))


USER = """
import sys
from workbench.data.cache import cached

def wait(draft):
    draft.write_text("half")
    print("ready", flush=True)
    sys.stdin.read()

for name in sys.argv[1]:
    cached(name, lambda draft: draft.write_bytes(bytes(10**6)))
cached("unfinished", wait)
"""


@contextmanager
def another_process_using(names):
    """It is killed at the end, in the middle of a write."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", USER, names], **pipes) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            yield
        finally:
            process.kill()


def test_clearing_spares_what_a_process_uses_until_it_is_killed(tmp_path):
    left_by_earlier_sweeps("abc")
    (tmp_path / "cache/thesis.tex").write_text("mine")
    assert cli("cache").out == f"{cache_folder()}: 3.0 MB of 30.0 GB\n"
    with another_process_using("bd"):
        assert "2.0 MB freed, 2.0 MB kept for running sweeps" in cli("cache", "--clear").out
        assert entries() == "bd" and list(cache_folder().rglob("*draft*"))
    assert cli("cache", "--clear").out == f"{cache_folder()}: 2.0 MB freed\n"
    assert {path.name for path in cache_folder().rglob("*")} <= {"leases", "lock"}
    assert (tmp_path / "cache/thesis.tex").read_text() == "mine"


def test_the_limit_removes_the_least_recently_used_and_nothing_in_use(monkeypatch):
    left_by_earlier_sweeps("abcd")
    with another_process_using("a"):
        pass
    monkeypatch.setenv("WORKBENCH_CACHE_GB", "0.004")
    cached("e", megabyte)
    assert entries() == "acde"
    monkeypatch.setenv("WORKBENCH_CACHE_GB", "0")
    with another_process_using("c"):
        cached("f", megabyte)
        assert entries() == "cef"


@pytest.mark.parametrize("limit", ["50GB", "-1", "nan"])
def test_a_limit_that_is_no_size_is_named(monkeypatch, limit):
    monkeypatch.setenv("WORKBENCH_CACHE_GB", limit)
    assert f"WORKBENCH_CACHE_GB is '{limit}'" in cli("cache").err


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_entries_in_use_hold_no_file_open():
    cached("first", megabyte)
    before = len(list(Path("/proc/self/fd").iterdir()))
    for name in range(20):
        cached(str(name), Path.touch)
    assert len(list(Path("/proc/self/fd").iterdir())) <= before
