"""Decoding the chosen cases of a data set, and keeping a repeated image on one side."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from threading import Timer

from workbench.data.cache import cache_folder, lease_keys
from workbench.data.decoding import DecodedCase, content_key, decode_image, decode_mask
from workbench.data.images import spaced
from workbench.data.labels import Labels
from workbench.data.pairing import list_files
from workbench.data.spec import DataSpec, ListedCase
from workbench.data.splits import choose_cases, refuse_leaks
from workbench.formats.extensions import extension
from workbench.formats.fitting import Misfit
from workbench.formats.geometry import Grid
from workbench.messages import UserError, note, some

DECODERS = min(8, os.cpu_count() or 1)
QUIET_SECONDS = 5

_Keys = Callable[[tuple[Path, ...]], str]


def read_cases(
    listed: Sequence[ListedCase], spec: DataSpec, declared: Labels
) -> tuple[list[DecodedCase], list[str]]:
    """Only chosen cases are decoded, so a repeated image shows late, and we choose again."""
    excluded: list[str] = []
    keys = cache(content_key)
    while True:
        chosen, notes = choose_cases(listed, spec, excluded)
        decoded = _decode_all(chosen, spec, declared, keys)
        shown = (case for case in decoded if not case.image.is_blank)
        refuse_leaks("image", [(case.image.plain_digest, case.files) for case in shown])
        val = {c.image.plain_digest for c in decoded if c.files.split == "val" and c.files.drawn}
        train = [case for case in decoded if case.files.split == "train"]
        if not (repeats := [case.files.name for case in train if case.image.plain_digest in val]):
            break
        excluded += repeats
    if excluded:
        notes.append(f"Left out, as repeats of validation images: {some(excluded)}.")
    if repeats := _drawn_test_repeats(decoded, listed):
        notes.append(f"Left out of the test cases, as repeats of other images: {some(repeats)}.")
    return [c for c in decoded if c.files.split != "test" or c.files.name not in repeats], notes


def _drawn_test_repeats(decoded: Sequence[DecodedCase], listed: Sequence[ListedCase]) -> list[str]:
    """The test case gives way, since what is trained on must not depend on it."""
    drawn = [case for case in decoded if case.files.drawn and case.files.split == "test"]
    if not drawn:
        return []
    pixels = {case.image.plain_digest for case in decoded if case.files.split != "test"}
    # Copies among the unused cases count too, so that data.train_cases moves no test case.
    used = {case.files.image for case in decoded}
    sizes = {case.files.image.stat().st_size for case in drawn}
    unused = (case for case in listed if case.image not in used)
    files = {content_key(case.images) for case in unused if case.image.stat().st_size in sizes}
    repeats = [
        case.files.name
        for case in drawn
        if case.image.plain_digest in pixels or (files and content_key(case.files.images) in files)
    ]
    if len(repeats) == len(drawn):
        raise UserError(
            f"Every drawn test case repeats another image: {some(repeats)}. Remove the copies."
        )
    return repeats


def _decode_all(
    chosen: Sequence[ListedCase], spec: DataSpec, declared: Labels, keys: _Keys
) -> list[DecodedCase]:
    masks = [(path,) for case in chosen for path in (case.mask, case.within) if path]
    notice = Timer(QUIET_SECONDS, note, [f"Reading {len(chosen):,} cases into the image cache."])
    notice.start()
    try:
        with ThreadPoolExecutor(DECODERS) as pool:
            # All before the first is decoded, so that making room for one removes no other.
            lease_keys(cache_folder(), set(pool.map(keys, [c.images for c in chosen] + masks)))
            return list(pool.map(partial(_decode, spec, declared, keys), chosen))
    finally:
        notice.cancel()
        notice.join()


def _dimensions(files: ListedCase) -> int | None:
    """Those of its mask, which tell whether a TIFF image's pages are slices or channels."""
    if extension(files.image) not in (".tif", ".tiff"):
        return None
    from workbench.formats.rasters import mask_dimensions

    parts = list_files(files.mask) if files.mask.is_dir() else []
    return mask_dimensions(next(iter(parts), files.mask))


def _decode(spec: DataSpec, declared: Labels, keys: _Keys, files: ListedCase) -> DecodedCase:
    try:
        image = decode_image(files.images, keys(files.images), _dimensions(files))
        grid = Grid(files.image, tuple(image.shape[:-1]), image.geometry)
        mask = decode_mask(
            files.mask, keys((files.mask,)), grid, spec.colours, declared.known, declared.background
        )
        within = decode_mask(files.within, keys((files.within,)), grid) if files.within else None
    except Misfit as error:  # whose own remedies are options of `score`
        raise UserError(f"{error.difference} Save all of a case's files on one grid.") from error
    if within and not within.present:
        raise UserError(
            f"{files.within} is a field of view that marks nothing, so no pixel of {files.name} "
            "would count. Make it white where they do."
        )
    if spec.spacing:
        geometry = spaced(spec.spacing, len(mask.shape), files.image, image.geometry)
        image = replace(image, place=geometry.to_json())
    return DecodedCase(files, image, mask, within)
