"""An evaluation as tables: the score, and where the errors lie."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from workbench.challenges.xpress.scoring import Evaluation
from workbench.messages import count
from workbench.tables.table import Column, Row, Table

# metric -> format, meaning
METRICS = {
    "score": (".4f", "official: half erl_norm, half the mean of rand_split and rand_merge"),
    "erl_norm": (".4f", "erl over the mean skeleton length; can exceed 1"),
    "rand_split": (".4f", "1 when no skeleton is split"),
    "rand_merge": (".4f", "1 when no skeletons are merged"),
    "voi_split": (".4f", "bits; 0 is best"),
    "voi_merge": (".4f", "bits; 0 is best"),
    "erl": (".1f", "expected run length, nm"),
    "max_erl": (".1f", "erl of a perfect segmentation, nm"),
    "erl_over_max": (".4f", "erl on a scale from 0 to 1"),
    "rand_all": (".4f", "mean of the two Rand scores, over all skeletons"),
    "n_neurons": (".0f", "skeletons in the region"),
    "split_count": (".0f", "edges whose ends lie in different segments"),
    "merge_count": (".0f", "pairs of skeletons that share a segment"),
}
MOST_PAIRED = 30  # skeletons in one segment; the pairs grow with the square


def score_table(evaluation: Evaluation, explained: bool = True) -> Table:
    def value(row: Row) -> str:
        return "none" if row["value"] is None else format(row["value"], METRICS[row["metric"]][0])

    frame = pd.DataFrame(evaluation.metrics.items(), columns=["metric", "value"])
    columns = [Column("metric", "metric"), Column("value", "value", value)]
    if explained:
        frame["meaning"] = [METRICS[metric][1] for metric in frame["metric"]]
        columns.append(Column("meaning", "meaning"))
    notes = ["As in the challenge, score, rand_split, rand_merge and VOI leave out skeleton 0."]
    if evaluation.metrics["n_neurons"] == 1:
        notes.append("It is the only skeleton here, so Rand and the score have no value.")
    return Table(frame, f"XPRESS score in {evaluation.region}", columns, notes)


def error_table(evaluation: Evaluation) -> Table:
    """A row for each split edge, and for the closest nodes of each merged pair of skeletons."""
    skeletons = evaluation.skeletons
    splits = skeletons.edges[evaluation.is_split]
    splits = splits[np.argsort(skeletons.of_node[splits[:, 0]], kind="stable")]
    merges = np.array(list(_merges(evaluation)), np.int64).reshape(-1, 2)
    frame = pd.DataFrame({"error": ["split"] * len(splits) + ["merge"] * len(merges)})
    columns = [Column("error", "error")]
    for end, nodes in zip(("", "to_"), np.concatenate([splits, merges]).T, strict=True):
        z, y, x = skeletons.positions[nodes].T
        values = {"skeleton": skeletons.of_node[nodes], "segment": evaluation.labels[nodes]}
        for key, column in (values | {"x": x, "y": y, "z": z}).items():
            frame[end + key] = column
            heading = (end + key).replace("_", " ")
            columns.append(Column(end + key, heading, "d" if key in values else ".0f"))
    merge_count = int(evaluation.metrics["merge_count"])
    notes = ["Coordinates are in nm: a split edge's ends, or a merged pair's closest nodes."]
    if len(merges) < merge_count:
        notes.append(
            f"Listed: {count(len(merges), 'merge')}. A segment with over {MOST_PAIRED} skeletons "
            "shows only the pairs with its first."
        )
    title = f"{count(len(splits), 'split')} and {count(merge_count, 'merge')}"
    return Table(frame, f"{title} in {evaluation.region}", columns, notes)


def _merges(evaluation: Evaluation) -> Iterator[tuple[int, int]]:
    from scipy.spatial import KDTree

    segments, of_node = evaluation.segments, evaluation.skeletons.of_node
    positions = evaluation.skeletons.positions
    merged = np.flatnonzero(evaluation.skeletons_in_segment[segments] > 1)
    merged = merged[np.lexsort((of_node[merged], segments[merged]))]
    for nodes in np.split(merged, np.flatnonzero(np.diff(segments[merged])) + 1):
        groups = np.split(nodes, np.flatnonzero(np.diff(of_node[nodes])) + 1)
        for place, own in enumerate(groups[: 1 if len(groups) > MOST_PAIRED else -1], 1):
            tree = KDTree(positions[own])
            for other in groups[place:]:
                distances, nearest = tree.query(positions[other])
                closest = distances.argmin()
                yield own[nearest[closest]], other[closest]
