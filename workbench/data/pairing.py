"""Pairing the files of two folders by name."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path

from workbench.formats.extensions import extension, is_series, stem
from workbench.messages import UserError, count, some

# Only these prefixes are dropped: liver_01 and spleen_01, or train_01 and test_01, are two cases.
ROLE = re.compile(
    r"^(image|img|volume|mask|label|segmentation|seg|gt|truth|reference|ref|prediction|pred)s?"
    r"([-_. ]|(?=\d))",
    re.IGNORECASE,
)


def list_files(folder: Path) -> list[Path]:
    """A folder's pictures, volumes and DICOM series, without what file managers leave there."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Check the path.")
    return sorted(
        path
        for path in folder.iterdir()
        if not path.name.startswith(".") and (is_series(path) if path.is_dir() else extension(path))
    )


def name_files(folder: Path, pattern: str | None = None) -> dict[str, Path]:
    """A folder's files by name. A pattern such as `*_mask` picks some, and its `*` is the name."""
    files = list_files(folder)
    names = (stem(path) if pattern is None else _match(pattern, path) for path in files)
    named = _by_name((name, path) for name, path in zip(names, files, strict=True) if name)
    if not named:
        held = f" that fit '{pattern}', only {some(p.name for p in files)}" if files else ""
        raise UserError(
            f"{folder} holds no pictures or volumes{held}. Check the "
            + ("pattern." if files else "path; folders within it are not searched.")
        )
    return named


def named_by_stem(files: Iterable[Path]) -> dict[str, Path]:
    return _by_name((stem(path), path) for path in files)


def match_names(
    first: Mapping[str, Path], second: Mapping[str, Path]
) -> tuple[dict[str, Path], dict[str, Path]]:
    """Rename two sets of files, dropping a side's constant suffix where that pairs more.

    Where nothing pairs even so, `mask_01` takes the name of `img_01`.
    """

    def merit(suffixes: tuple[str, str]) -> tuple[int, int]:
        one, other = suffixes
        if one[1:].isdigit() and other[1:].isdigit():  # scan_1 and scan_2 are two cases
            return -1, 0
        shared = {n.removesuffix(one) for n in first} & {n.removesuffix(other) for n in second}
        return len(shared), -len(one + other)

    one, other = max(product(_common_suffixes(first), _common_suffixes(second)), key=merit)
    firsts, seconds = _without(first, one), _without(second, other)
    if firsts.keys() & seconds.keys():
        return firsts, seconds
    bare = {ROLE.sub("", name): name for name in firsts}
    return firsts, _by_name((bare.get(ROLE.sub("", n), n), path) for n, path in seconds.items())


def partners_in(folder: Path, files: Mapping[str, Path]) -> dict[Path, Path]:
    """For each of these files, the one in a folder that has its name. The folder may hold more."""
    files, others = match_names(files, name_files(folder))
    refuse_orphans(files, others, folder, "Add what is missing.")
    return {path: others[name] for name, path in files.items()}


def refuse_orphans(
    files: Mapping[str, Path],
    partners: Collection[str],
    where: object,
    remedy: str = "Add what is missing, or remove these.",
) -> None:
    if orphans := [path for name, path in files.items() if name not in partners]:
        raise UserError(
            f"{where} has no partner for {count(len(orphans), 'file')}: {some(orphans, 3)}. "
            + (
                f"Its names are like {some(partners, 2)}: rename one side."
                if partners and len(orphans) == len(files)
                else remedy
            )
            + " Files pair by name, apart from the extension, a prefix such as mask_, and one "
            "constant suffix."
        )


def _common_suffixes(names: Collection[str]) -> Sequence[str]:
    """Endings that most names have, so that one stray file is reported alone."""
    endings = Counter(
        name[cut.start() :] for name in names for cut in re.finditer(r"(?<=.)[-_. ]", name)
    )
    return ["", *(ending for ending, uses in endings.items() if uses > len(names) / 2)]


def _without(files: Mapping[str, Path], suffix: str) -> dict[str, Path]:
    return _by_name((name.removesuffix(suffix), path) for name, path in files.items())


def _by_name(files: Iterable[tuple[str, Path]]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for name, path in files:
        if named.setdefault(name, path) != path:
            raise UserError(
                f"{named[name]} and {path} are both the case '{name}'. Rename or remove one."
            )
    return named


def _match(pattern: str, path: Path) -> str | None:
    if pattern.count("*") != 1:
        raise UserError(
            f"The pattern '{pattern}' needs one *, which stands for the case's name: '*_mask'. "
            "Quote it, so that the shell leaves it alone."
        )
    if extension(Path(pattern)) not in ("", extension(path)):
        return None
    before, after = stem(Path(pattern)).split("*")
    found = re.fullmatch(f"{re.escape(before)}(.+){re.escape(after)}", stem(path), re.IGNORECASE)
    return found[1] if found else None
