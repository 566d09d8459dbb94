"""A leaderboard from a store, or from a file of means."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.analysis.cautions import run_cautions
from workbench.challenges.leaderboard.cell_scores import CellScores
from workbench.challenges.leaderboard.cell_tables import cell_tables
from workbench.challenges.leaderboard.entries import Entries
from workbench.challenges.leaderboard.margins import margin_table
from workbench.challenges.leaderboard.means import STANDARD, Means, Rules, cell_name, find_distance
from workbench.challenges.leaderboard.overall import Overall, rank_overall, ranking_table
from workbench.challenges.leaderboard.published import read_means
from workbench.messages import UserError, some
from workbench.store.store import Store, as_store
from workbench.tables.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Leaderboard:
    tables: dict[str, Table]  # winners, and if possible false_alarms, distances, ranking, margins
    overall: Overall | None = None

    def stability(self) -> "Figure":
        from workbench.challenges.leaderboard.stability import stability_figure
        from workbench.report.figures import settled

        if not self.overall:
            raise UserError("The stability figure needs per-case scores. Give a store.")
        return settled(partial(stability_figure, self.overall))


def leaderboard(
    source: Store | str | Path,
    metric: str = "dice",
    distance: str | None = None,
    tie: float | None = None,
    cutoff: float | None = None,
    by: str | None = None,
    arms: Sequence[str] | None = None,
    ranking: str = "mean-then-rank",
    split: str | None = None,
    trust_imports: bool = False,
    rules: str = STANDARD,
) -> Leaderboard:
    """Rank a store's arms, or the participants in a file of means, in each structure.

    Structures are kept apart by the attribute `by`, which is `modality` where cases have one.
    """
    if by in ("participant", "winner", "best", "outcome", "verdict"):
        raise UserError(f"A leaderboard has a column '{by}' of its own. Give --by another name.")
    if not isinstance(source, Store) and not Path(source).is_dir():
        means, distances = read_means(Path(source), metric, distance, by)
        if arms:
            means, distances = _only(means, arms), distances and _only(distances, arms)
        agreed = Rules.of(means.metric, means.direction, tie, cutoff, rules)
        return Leaderboard(cell_tables(means, distances, agreed))
    store = as_store(source)
    view = store.select(arms)
    if not (finished := [arm for arm in view if arm.seeds]):
        raise UserError(f"No seed in {store.path} has finished. `workbench list` says why.")
    entries = Entries(store, finished, by, split, trust_imports)
    scores = entries.cells(metric)
    agreed = Rules.of(scores.panel.metric, scores.panel.direction, tie, cutoff, rules)
    board = rank_entries(entries, scores, agreed, distance, ranking)
    notes = board.tables["winners"].notes
    if len(missed := scores.missed.sum().loc[lambda total: total > 0]):
        each = some((f"{name} {total}" for name, total in missed.items()), 12)
        notes.append(f"Missing or empty predictions, counted as missed: {each}.")
    if len(scores.panel.everything.units) < scores.panel.everything.cases:
        notes.append("Cases are averaged per subject first.")
    if "distances" not in board.tables and not find_distance([scores.panel.metric]):
        notes.append("For the distance table, add `avg_hausdorff` with `workbench rescore`.")
    notes += scores.panel.notes + run_cautions(store, view)
    return board


def rank_entries(
    entries: Entries,
    scores: CellScores,
    rules: Rules,
    distance: str | None = None,
    ranking: str = "mean-then-rank",
) -> Leaderboard:
    scores = replace(scores, count_false_alarms=rules.count_false_alarms)
    means = scores.means
    if (unknown := scores.panel.named(scores.panel.uncounted)) and rules.count_false_alarms:
        raise UserError(
            f"Some references are empty, and the false alarms of {unknown} are "
            "unknown. Import the columns tp, fp and fn too, or rank without false alarms: "
            "--rules anatomy3."
        )
    if 0 < len(scores.panel.leaky) < len(scores.panel.arms):
        raise UserError(
            f"The folds of {scores.panel.named(scores.panel.leaky)} split some subjects, which "
            "flatters it beside the others. Make folds of whole subjects, or choose other --arms."
        )
    if not scores.subsets:
        raise UserError("No entry predicts anything where there is a reference: nothing to rank.")
    if len(gaps := (means.entered & means.values.isna()).stack().loc[lambda gap: gap]):
        where = some(f"{name} in {cell_name(tuple(cell))}" for *cell, name in gaps.index)
        raise UserError(
            f"{means.metric} has no value on some cases of {where}. Dropping them would flatter "
            "that entry: rank by another metric, or score its missing cases with --partial."
        )
    distance = distance or find_distance(m for m in entries.shared_metrics if m != means.metric)
    distances = _beside(entries.cells(distance), means) if distance else None
    tables = cell_tables(means, distances, rules, scores.false_alarms)
    tables["winners"].notes += scores.false_alarm_rule
    overall = rank_overall(scores, ranking)
    tables["ranking"] = ranking_table(overall, rules)
    if margins := margin_table(scores, rules):
        tables["margins"] = margins
    return Leaderboard(tables, overall)


def _beside(distances: CellScores, means: Means) -> Means:
    if distances.means.direction >= 0:
        raise UserError(
            f"{distances.means.metric} is not a distance. Try --distance avg_hausdorff."
        )
    values = distances.means.values.reindex(means.values.index).where(means.entered)
    return replace(distances.means, values=values, entered=means.entered)


def _only(means: Means, names: Sequence[str]) -> Means:
    if unknown := [name for name in names if name not in means.values]:
        raise UserError(f"The file has no participant {some(unknown)}, only {some(means.values)}.")
    names = list(dict.fromkeys(names))
    return replace(means, values=means.values[names], entered=means.entered[names])
