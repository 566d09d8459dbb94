import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from data_sets import digests, load, photograph, refused, write_folder
from mask_files import TRUTH, save
from support import cli

from workbench.data.cache import Decoded, cache_folder, cached, decode_image
from workbench.files import array_digest
from workbench.formats import masks, pictures
from workbench.messages import UserError


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))


def test_a_warm_cache_loads_a_copy_without_touching_any_pixel(tmp_path, monkeypatch):
    cold = digests(load(write_folder(tmp_path / "one")))
    for owner, reader in (pictures, "read_image"), (masks, "read_mask"), (Decoded, "read"):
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
    path, read = save(tmp_path / "x.png", photograph(1)), pictures.read_image
    with monkeypatch.context() as patch, pytest.raises(UserError, match="changed while"):
        patch.setattr(pictures, "read_image", lambda path: read(save(path, photograph(2))))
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
    assert isinstance(stored, np.memmap) and stored.dtype == dtype
    assert np.array_equal(stored[..., 0], image)


@pytest.mark.parametrize("lost", ["*.npy", "*.json"])
def test_what_a_scratch_cleaner_removes_is_made_again(tmp_path, lost):
    path = save(tmp_path / "x.png", photograph(1))
    decode_image(path)
    next(cache_folder().glob(lost)).unlink()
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
from workbench.formats import pictures
from workbench.data.dataset import DataSpec, load_dataset
from workbench.files import array_digest
print("ready", flush=True)
sys.stdin.read()
cases = load_dataset(DataSpec("folder", sys.argv[1])).cases
print(*(array_digest(case.read_image()) for case in cases))
"""


def test_processes_that_fill_the_cache_at_once_all_read_the_right_pixels(tmp_path):
    cases = {"train": "abcdefghijklmnop", "val": "q", "test": "r"}
    command = [sys.executable, "-c", RACER, write_folder(tmp_path / "data", cases=cases)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    racers = [subprocess.Popen(command, **pipes) for _ in range(3)]
    assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 3
    for racer in racers:
        racer.stdin.close()
    expected = [array_digest(photograph(name)) for name in "".join(cases.values())]
    for racer in racers:
        with racer:
            assert racer.stdout.read().split() == expected
    assert len(list(cache_folder().glob("*.npy"))) == len(expected) + 1  # they share one mask
    assert not list(cache_folder().glob(".*"))


def test_the_command_shows_the_cache_and_clears_nothing_else(tmp_path):
    decode_image(save(tmp_path / "x.png", photograph(1, (1000, 1000))))
    (tmp_path / "cache/thesis.tex").write_text("mine")
    assert cli("cache").out == f"{cache_folder()}: 1.0 MB\n"
    assert cli("cache", "--clear").out == f"{cache_folder()}: 1.0 MB freed\n"
    assert cli("cache").out == f"{cache_folder()}: 0 bytes\n"
    assert (tmp_path / "cache/thesis.tex").read_text() == "mine"
