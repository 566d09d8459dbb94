"""Scoring a set of cases from their files, with each file decoded once as a rule.

What a mask means depends on the whole set: a case that holds only 255 is binary among binary masks,
and one class of several otherwise. So each case is first scored as if it stood alone, and the few
for which that was wrong are scored again.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from workbench.data.labels import Labels, infer_labels
from workbench.formats.geometry import Geometry
from workbench.messages import UserError
from workbench.scoring.aligning import read_pair
from workbench.scoring.case_files import FilePair
from workbench.scoring.loading import Loaded, load
from workbench.scoring.mixups import mixup_hints
from workbench.scoring.pairs import Rows, ScoredPair, ScoreOptions, Truth, case_rows
from workbench.scoring.thresholds import DEFAULT, best_cut, dice_by_cut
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
class _Deferred:
    """A case that makes no sense beside its own reference alone."""

    reference_values: tuple[int, ...]
    fault: str | None = None  # of the reference


def score_cases(
    cases: Sequence[FilePair], options: ScoreOptions, keep: Keep | None = None
) -> Scored:
    """Score every case. `keep` is handed each key and prediction as scored, from any thread."""
    scorer = _Scorer(cases, options, keep)
    first = map_cases(scorer.first_pass, cases, options.jobs)
    shared = [pair for files, pair in zip(cases, first, strict=True) if files.structure is None]
    try:
        labels = infer_labels((pair.reference_values for pair in shared), options.labels)
    except UserError as error:
        faults = (each.fault for each in shared if isinstance(each, _Deferred) and each.fault)
        raise UserError(next(faults, str(error))) from error

    own = [files.own_labels(options.labels) or labels for files in cases]
    pairs = {
        place: pair
        for place, pair in enumerate(first)
        if isinstance(pair, ScoredPair) and pair.holds_for(own[place])
    }

    def score_again(scales: Mapping[int, int | None]) -> list[tuple[FilePair, ScoredPair]]:
        """Score the cases at these places again, and return all."""
        again = map_cases(
            lambda at: scorer.score(scorer.load(cases[at]), own[at], scales[at]),
            list(scales),
            options.jobs,
        )
        pairs.update(zip(scales, again, strict=True))
        return [(f, pairs[at].completed(own[at], options.metrics)) for at, f in enumerate(cases)]

    scored = score_again({place: None for place in range(len(cases)) if place not in pairs})
    if faint := probability_scales(scored, options):
        scored = score_again(faint)
    check_set(scored, options)
    return Scored(scored, set_notes(scored, options) + mixup_hints(scored, scorer.masks))


def choose_threshold(validation: Sequence[FilePair], options: ScoreOptions) -> float:
    """The cut with the best mean Dice on these cases."""
    options = replace(options, metrics=[], threshold=DEFAULT)
    cases = score_cases(validation, options).cases if validation else []

    def curve(case: tuple[FilePair, ScoredPair]) -> np.ndarray:
        files, pair = case
        loaded = load(files, options)
        truth = loaded.truth(pair.labels)
        _, _, map_of = loaded.decode(pair.labels, pair.decoding.scale)
        shares = map_of(next(iter(pair.labels.names)))
        if shares.min() < -1e-3 or shares.max() > 1 + 1e-3:
            raise UserError(
                f"{files.prediction} holds no probabilities. Save it after the sigmoid."
            )
        return dice_by_cut(truth.values, shares, truth.ignored)

    if cases and not any(pair.decoding.soft for _, pair in cases):
        raise UserError(
            f"{cases[0][0].prediction} and the others hold labels, so no threshold applies. "
            "Give probability maps, or drop --threshold."
        )
    return best_cut(map_cases(curve, cases, options.jobs))


class _Scorer:
    def __init__(self, cases: Sequence[FilePair], options: ScoreOptions, keep: Keep | None) -> None:
        self.options, self.keep, self.lone = options, keep, len(cases) == 1
        self.scored: tuple[Loaded, np.ndarray] | None = None  # of a lone case, to spare a reading
        read = partial(
            read_pair,
            colours=options.colours,
            resize=options.resize,
            same_grid=options.same_grid,
            parallel=len(cases) < job_count(options.jobs),
        )
        shares_files = any(all(files.parts) for files in cases)
        self.read = lru_cache(2 if shares_files else 0)(read)

    def load(self, files: FilePair) -> Loaded:
        return load(files, self.options, self.read)

    def first_pass(self, files: FilePair) -> ScoredPair | _Deferred:
        loaded = self.load(files)
        present = loaded.reference.present
        if own := files.own_labels(self.options.labels):
            return self.score(loaded, own)
        try:
            labels = infer_labels([present], self.options.labels)
        except UserError as error:
            return _Deferred(present, f"{files.reference}: {error}")
        try:
            return self.score(loaded, labels)
        except UserError:  # raised again if the set's labels do not help
            return _Deferred(present)

    def score(self, loaded: Loaded, labels: Labels, scale: int | None = None) -> ScoredPair:
        pair, predicted = loaded.score(labels, scale)
        if self.lone:
            self.scored = loaded, predicted
        if self.keep:
            self.keep(loaded.files.key, predicted, labels, loaded.reference.geometry)
        return pair

    def masks(self, files: FilePair, pair: ScoredPair) -> tuple[Truth, np.ndarray]:
        if self.scored:
            return self.scored[0].truth(pair.labels), self.scored[1]
        loaded = self.load(files)
        return loaded.truth(pair.labels), loaded.decode(pair.labels, pair.decoding.scale)[0]
