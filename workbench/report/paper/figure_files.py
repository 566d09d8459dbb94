"""Figure files that carry a digest of what they draw, since pixels vary between installations."""

import re
import zlib
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.analysis.cautions import threshold_cautions
from workbench.analysis.compare import baseline_first, compare, metric_names
from workbench.analysis.panel import attribute_names
from workbench.analysis.runs import default_split, instability, split_scores
from workbench.analysis.view import open_views
from workbench.files import value_digest
from workbench.messages import UserError, some
from workbench.report import figures
from workbench.report.paper.content import COMPARE_OPTIONS, SCORE_KEYS, Records, frame_digest
from workbench.report.paper.places import Marker, Output
from workbench.store.store import Store

STAMP = b"workbench-figure"


def figure_file(records: Records, marker: Marker) -> tuple[str, Output]:
    """The path as the marker gives it, and the file. Nothing is drawn until it is written."""
    kind, name = marker.word(f"a kind: {some(figures.KINDS)}"), marker.word("a file")
    marker.refuse_spare_words()
    if kind not in figures.KINDS:
        raise UserError(f"There is no figure '{kind}'. Choose from {some(figures.KINDS)}.")
    format = figures.file_format(Path(name))
    store, options = records.store, records.options(marker, list(marker.options))
    options |= {"unfinished": False} if kind == "curves" else {}
    drawn = {key: value for key, value in options.items() if key not in ("data", "unfinished")}
    digest = value_digest([kind, drawn, _numbers(kind, store, options)])

    def make() -> bytes:
        content = figures.figure_bytes(figures.draw(kind, store, **options), format)
        return _stamped(content, format, digest.encode())

    path = Path(name).resolve()
    found = re.findall(STAMP + rb"[ \0](\w{64})", path.read_bytes()) if path.exists() else None
    return name, Output(path, digest, make, found == [digest.encode()], found != [])


def _numbers(kind: str, store: Store, options: dict[str, Any]) -> object:
    split, metrics = options.get("split"), metric_names(options.get("metric", "dice"))
    chosen = options.get("tune"), options.get("rename"), metrics[0]
    (store,) = open_views(store, *chosen, options.get("trust_imports", False))
    view = baseline_first(store, options.get("baseline"), options.get("arms"), split)
    if kind == "curves":
        trainings = [run.info.training for arm in view for run in arm.runs]
        ends = [(each.kept_step, each.steps, each.stop_reason) for each in trainings if each]
        return (
            frame_digest(store.history(view, unfinished=False)),
            ends,
            *filter(None, map(instability, view)),
        )
    if kind == "cases":
        view = store.select(options.get("arms") or view[:1])
        view = baseline_first(store, options["baseline"], view) if "baseline" in options else view
    split = default_split(store, view, split)
    scores = pd.concat(split_scores(store, view, metric, split) for metric in metrics)
    keys = [*SCORE_KEYS, "subject", *attribute_names(options.get("by"))]
    digest = frame_digest(scores[[key for key in scores if key in keys]])
    if kind == "cases":
        return digest
    shared = {key: options[key] for key in COMPARE_OPTIONS if key in options}
    shared |= {"baseline": view[0], "arms": view, "tune": None, "rename": None}
    # As rounded for print: the last bits of a statistic depend on the machine.
    thresholds = threshold_cautions(store, view)
    return digest, compare(store, **shared).cells(), *thresholds


def _stamped(content: bytes, format: str, digest: bytes) -> bytes:
    """Add the digest near the file's end, where it moves no offset."""
    if format == "png":
        chunk = b"tEXt" + STAMP + b"\0" + digest
        stamp = (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
        end = content.rindex(b"IEND") - 4
    elif format == "pdf":
        stamp, end = b"%% %s %s\n" % (STAMP, digest), content.rindex(b"startxref")
    else:
        stamp, end = b"<!-- %s %s -->\n" % (STAMP, digest), content.rindex(b"</svg>")
    return content[:end] + stamp + content[end:]
