import stat
import struct
import zipfile

import pytest

from workbench.challenges.archives import unpacked
from workbench.messages import UserError


def make_zip(folder, *members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(folder / "entry.zip", "w", method) as archive:
        for name, content in members:
            archive.writestr(name, content)
    return folder / "entry.zip"


def contents(archive):
    with unpacked(archive, max_bytes=1000, max_files=4) as folder:
        files = [path for path in folder.rglob("*") if path.is_file()]
        found = {path.relative_to(folder).as_posix(): path.read_text() for path in files}
    assert not folder.exists()
    return found


def test_folders_are_kept_with_either_slash(tmp_path):
    archive = make_zip(tmp_path, ("a/", ""), ("a/é.txt", "1"), ("b\\c.txt", "2"), ("./d", "3"))
    assert contents(archive) == {"a/é.txt": "1", "b/c.txt": "2", "d": "3"}


@pytest.mark.parametrize("name", ["../x", "a/../../x", "..\\x", "C:x", "{tmp}/x"])
def test_paths_stay_inside(tmp_path, name):
    with pytest.raises(UserError, match="leads outside"):
        contents(make_zip(tmp_path, (name.format(tmp=tmp_path), "1")))
    assert not (tmp_path / "x").exists()


def test_links_are_refused(tmp_path):
    link = zipfile.ZipInfo("link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    with pytest.raises(UserError, match="is a link"):
        contents(make_zip(tmp_path, (link, str(tmp_path))))


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ([("a", "0" * 600), ("b", "0" * 401)], "more than the limit"),
        ([(name, "") for name in "abcde"], "5 entries"),
        ([("a", "1"), ("./a", "2")], "clashes"),
        ([("a", "1"), ("a/b/c", "2")], "clashes"),
        ([("a" * 300, "1")], "too long"),
    ],
)
def test_limits_and_clashes(tmp_path, members, cause):
    with pytest.raises(UserError, match=cause):
        contents(make_zip(tmp_path, *members))


def test_an_understated_size_gains_nothing(tmp_path):
    archive = make_zip(tmp_path, ("a", "0" * 123456))
    sizes = struct.pack("<I", 123456), struct.pack("<I", 10)
    archive.write_bytes(archive.read_bytes().replace(*sizes))
    with pytest.raises(UserError, match="not a readable zip"):
        contents(archive)


def test_methods_without_a_bound_are_refused(tmp_path):
    with pytest.raises(UserError, match="compression method"):
        contents(make_zip(tmp_path, ("a", "1"), method=zipfile.ZIP_BZIP2))
