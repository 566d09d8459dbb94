"""Which seeds `seed=auto` gives an arm."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, count, islice

from workbench.store.arms import Arm

Seeds = dict[str, list[int]]  # by arm id


def begun(arm: Arm | None) -> list[int]:
    """The seeds with a record or an attempt in any fold."""
    if arm is None:
        return []
    return sorted({run.seed for run in arm.runs} | {each.seed for each in arm.unfinished})


def next_seeds(arm: Arm | None, baseline: Arm | None) -> Iterator[int]:
    """Those that the baseline has come first, since each then costs one run and not two."""
    failed = [each.seed for each in baseline.unfinished if each.blame == "run"] if baseline else []
    seen = {*begun(arm), *failed}
    for seed in chain(begun(baseline) if baseline and baseline.trainer else (), count(1)):
        if seed not in seen:
            seen.add(seed)
            yield seed


def first_seeds(
    ids: Sequence[str], baseline: str, stored: Mapping[str, Arm], fewest: int, most: int
) -> Seeds:
    """What the arms need before their scores are looked at: also any seed that was cut short."""
    seeds = {}
    for id in [id for id in ids if id != baseline] or ids:
        own = begun(stored.get(id))[:most]
        more = next_seeds(stored.get(id), stored.get(baseline))
        seeds[id] = [*own, *islice(more, max(fewest - len(own), 0))]
    return with_baseline(seeds, ids, baseline)


def with_baseline(seeds: Seeds, ids: Sequence[str], baseline: str) -> Seeds:
    """The baseline needs every seed of the others, unless it was made elsewhere."""
    needed = sorted(set(chain.from_iterable(seeds.values())))
    return {id: needed if id == baseline else seeds.get(id, []) for id in ids}
