"""Scoring a set of cases from their files, with each file decoded once as a rule.

What a mask means depends on the whole set: a case that holds only 255 is binary among binary masks,
and one class of several otherwise. So each case is first scored as if it stood alone, and the few
for which that was wrong are scored again.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from workbench.data.labels import Labels, infer_labels
from workbench.formats.geometry import Geometry
from workbench.formats.grey_levels import present_values
from workbench.formats.masks import Mask, as_mask
from workbench.formats.rasters import Raster, read_raster
from workbench.messages import UserError, some
from workbench.scoring.aligning import align
from workbench.scoring.case_files import FilePair
from workbench.scoring.pairs import ScoredPair, ScoreOptions, Spacing, score_pair, spacing_of
from workbench.scoring.rows import Rows, case_rows
from workbench.scoring.whole_set import check_set, probability_scales, set_notes
from workbench.scoring.workers import job_count, map_cases

Keep = Callable[[str, np.ndarray, Labels, Geometry | None], None]


@dataclass(frozen=True)
class Scored:
    cases: list[tuple[FilePair, ScoredPair]]
    notes: list[str]

    def rows(self) -> Rows:
        return [
            row
            for f, pair in self.cases
            for row in case_rows(
                f.split, f.case, f.attributes, pair.structures, pair.labels, pair.spacing
            )
        ]


@dataclass(frozen=True)
class _Unsettled:
    """A case whose prediction makes no sense beside its own reference alone."""

    reference_values: tuple[int, ...]


def score_cases(
    cases: Sequence[FilePair], options: ScoreOptions, keep: Keep | None = None
) -> Scored:
    """Score every case. `keep` is handed each key and prediction as scored, from any thread."""
    scorer = _Scorer(options, keep, spare_core=len(cases) < job_count(options.jobs))
    first = map_cases(scorer.alone, cases, options.jobs)
    shared = [pair for files, pair in zip(cases, first, strict=True) if files.structure is None]
    labels = infer_labels((pair.reference_values for pair in shared), options.labels)

    own = [_own_labels(files) or labels for files in cases]
    pairs = {
        place: pair
        for place, pair in enumerate(first)
        if isinstance(pair, ScoredPair) and pair.holds_for(own[place])
    }

    def settle(scales: Mapping[int, int | None]) -> list[tuple[FilePair, ScoredPair]]:
        """Score the cases at these places again, and return all."""
        again = map_cases(
            lambda at: scorer.among(cases[at], own[at], scales[at]), list(scales), options.jobs
        )
        pairs.update(zip(scales, again, strict=True))
        return [(f, pairs[at].completed(own[at], options.metrics)) for at, f in enumerate(cases)]

    settled = settle({place: None for place in range(len(cases)) if place not in pairs})
    if faint := probability_scales(settled, options):
        settled = settle(faint)
    check_set(settled, options)
    return Scored(settled, set_notes(settled, options))


@dataclass(frozen=True)
class _Scorer:
    options: ScoreOptions
    keep: Keep | None
    spare_core: bool

    def alone(self, files: FilePair) -> ScoredPair | _Unsettled:
        loaded = self._load(files)
        present = loaded[0].present
        if own := _own_labels(files):
            return self._score(files, *loaded, own)
        try:
            labels = infer_labels([present], self.options.labels)
        except UserError as error:
            raise UserError(f"{files.reference}: {error}") from error
        try:
            return self._score(files, *loaded, labels)
        except UserError:  # raised again if the set's labels do not help
            return _Unsettled(present)

    def among(self, files: FilePair, labels: Labels, scale: int | None = None) -> ScoredPair:
        return self._score(files, *self._load(files), labels, scale)

    def _score(
        self,
        files: FilePair,
        reference: Mask,
        prediction: Raster,
        spacing: Spacing,
        labels: Labels,
        scale: int | None = None,
    ) -> ScoredPair:
        if files.structure is not None and not scale:
            prediction = _one_structure(files, reference, prediction)
        pair, drawn = score_pair(reference, prediction, labels, self.options, spacing, scale)
        if self.keep:
            self.keep(files.key, drawn, labels, reference.geometry)
        return pair

    def _load(self, files: FilePair) -> tuple[Mask, Raster, Spacing]:
        options = self.options
        paths = filter(None, (files.reference, files.prediction))
        with ThreadPoolExecutor(2) as pool:
            each = pool.map if self.spare_core else map
            reference, *read = each(lambda path: read_raster(path, options.colours), paths)
        if read:
            prediction = align(reference, read[0], options.resize)
        else:
            prediction = Raster("no file", np.zeros_like(reference.values, np.uint8))
        mask = as_mask(reference, options.known)
        return mask, prediction, spacing_of(reference, options.spacing)


def _own_labels(files: FilePair) -> Labels | None:
    return None if files.structure is None else Labels({1: files.structure}, binary=True)


def _one_structure(files: FilePair, reference: Mask, prediction: Raster) -> Raster:
    """In a file of one structure, any one value is the foreground."""
    if len(reference.present) > 1:
        raise UserError(
            f"{files.reference} should hold {files.structure} alone, but has the labels "
            f"{some(reference.present)}. Save it as a binary mask."
        )
    values = prediction.values
    whole = values.dtype.kind != "f" or (values.max() >= 1 and values.max() % 1 == 0)
    if whole and len(stored := present_values(values)) == 1 and not prediction.lossy:
        foreground = values == stored[0]
        if stored[0] > 1 and np.count_nonzero(foreground) == np.count_nonzero(values):
            return replace(prediction, values=foreground)
    return prediction
