"""Format 1, read as today's format. Its files are never rewritten."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.files import read_json
from workbench.store.arms import GROUPS, Arm, key_of, term, unnamed_differences
from workbench.store.manifests import BUILT_IN, UNKNOWN_PATH, RunInfo, StudyInfo
from workbench.store.record import (
    ADDITION_FILE,
    CASE_FOLD,
    SCORE_COLUMNS,
    SCORES_FILE,
    SOURCES_FILE,
    Part,
    read_parquet,
)

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_LOSSES = "cce_dice cce dice focal iou tversky focal_tversky combo lovasz generalized_dice"
_MASK_FOLDERS = ["masks", "mask", "labels", "label", "annotations", "ground truth", "gt"]
_DOSE = "loss=boundary loss.surface_share="

# Format 1 did not record studies. These are its shipped ones: the reader, and each label's line.
# `*` stands for every value that the store holds.
_STUDIES = {
    "losses": (
        "losses",
        {loss: f"loss={loss}" for loss in _LOSSES.split()}
        | {f"boundary {share}": _DOSE + share for share in ("0.1", "0.3")},
    ),
    "boundary": (
        "boundary",
        {"share 0": "loss=cce_dice"}
        | {f"share {share}": _DOSE + share for share in ("0.1", "0.3", "*")},
    ),
    "tiling": (
        "tiling",
        {
            "tiled": "grid=tiled",
            "resized, same cap": "grid=resized",
            "resized, matched steps": "grid=resized train.epoch_steps=tiled",
        },
    ),
    "tiling_more": (
        "tiling",
        {
            "tiled": "grid=tiled",
            "tiled, overlap *": "grid=tiled grid.overlap=*",
            "resized to 1024": "grid=resized grid.size=1024 train.epoch_steps=tiled",
        },
    ),
}


def manifest(stored: dict[str, Any], folder: Path) -> dict[str, Any]:
    if (arm := stored.get("arm")) and arm["kind"] == "trained":
        arm |= {"trainer": BUILT_IN, "arguments": list(_arguments(arm, _newest_sources(folder)))}
    if arm and arm["kind"] == "imported":  # its `auc` may be either, and so keeps that name
        stored["directions"] = {"auc": 1} | stored.get("directions", {})
    if training := stored.get("training"):
        training["source_digest"] = training["code_digest"]
    if failure := stored.get("failure"):
        stored["blame"] = "run" if failure.startswith("Diverged") else None
    return stored | {"format": 1}


def _newest_sources(record: Path) -> dict[str, Any]:
    """A run that was predicted on a changed test set has that set's sources in an addition."""
    added = list(record.glob(f"added-*/{SOURCES_FILE}"))
    added.sort(key=lambda path: read_json(path.with_name(ADDITION_FILE))["created"])
    return _sources(added[-1].parent if added else record)


def _sources(folder: Path) -> dict[str, Any]:
    try:
        return read_json(folder / SOURCES_FILE)
    except (FileNotFoundError, ValueError):  # an export; or damage, which `verify` names
        return {}


def sources(stored: Any, folder: Path) -> Any:
    """Spells out how a trained run read its data, where today's sweep would ask or do otherwise."""
    if not (isinstance(stored, dict) and "config_dir" in stored and stored.get("data")):
        return stored
    data, scores = stored["data"], read_parquet(folder / SCORES_FILE)
    names = data.get("structures") or {n: n for n in scores["structure"].unique().to_pylist()}
    names = {label: name for label, name in names.items() if label != "0"}
    data["structures"] = None if names == {"1": "1"} else names
    data["subject"] = None if "subject" in scores.column_names else "none"
    return {"data": data | {"masks": _MASK_FOLDERS, "within": False}}


def _arguments(arm: dict[str, Any], stored: dict[str, Any]) -> Iterator[str]:
    settings, data = arm["settings"], stored.get("data", {})
    yield term("data", settings["data"])
    if not data and (layout := settings.get("data.layout", settings["data"])) != "synthetic":
        data = {"manifest" if layout == "csv" else "root": UNKNOWN_PATH}
    yield from (term(f"data.{key}", data[key]) for key in ("root", "manifest") if data.get(key))
    if cases := data.get("test_cases"):
        yield f"++data.test_cases={cases}"
    if structures := data.get("structures"):
        pairs = ",".join(f"{label}:{name!r}" for label, name in structures.items())
        yield f"data.structures={{{pairs}}}"
    for key in arm["overrides"]:
        if key != "data":
            yield "++" * (key not in GROUPS) + term(key, settings.get(key))
    if folder := stored.get("config_dir"):
        yield f"--config-dir={folder}"


def scores(table: "pa.Table", part: Part) -> "pa.Table":
    import pyarrow as pa

    table = table.rename_columns([CASE_FOLD if n == "fold" else n for n in table.column_names])
    table = _with_balanced_accuracy(table)
    spacings = pa.array(_spacings(table, part), pa.string())
    after_reference = table.column_names.index("reference") + 1
    table = table.add_column(after_reference, "reference_spacing", spacings)
    return _with_subject(table.add_column(2, "fold", pa.repeat(pa.scalar(""), len(table))))


def _with_balanced_accuracy(table: "pa.Table") -> "pa.Table":
    """What format 1 computed as `auc`."""
    import pyarrow.compute as pc

    ours = pc.starts_with(table["definition"], "auc, v")
    for name in ("metric", "definition") if pc.any(ours).as_py() else ():
        renamed = pc.replace_substring(table[name], "auc", "balanced_accuracy")
        column = pc.if_else(ours, renamed, table[name])
        table = table.set_column(table.column_names.index(name), name, column)
    return table


def _with_subject(table: "pa.Table") -> "pa.Table":
    """Format 1 took only a column called `subject` for one."""
    import pyarrow as pa

    from workbench.data.subjects import subject_column, subject_headings, subject_names

    if "subject" in table.column_names or not (headings := subject_headings(table.column_names)):
        return table
    columns = table.select(headings).to_pandas()
    if not (heading := subject_column(columns)):
        return table
    return table.append_column("subject", pa.array(subject_names(columns[heading]), pa.string()))


def ask_for_subject(scores: "pd.DataFrame", store: Path) -> None:
    """Format 1 never asked about a column that may be the subject."""
    from workbench.data.subjects import possible_subjects, question

    cases = scores.drop_duplicates(["split", "case"])
    if possible := possible_subjects(cases.drop(columns=list(SCORE_COLUMNS)), cases["case"]):
        yes = "pass --attributes FILE, a table with the columns case and subject"
        raise question(possible, store, yes, "leave that file's column `subject` empty")


def _spacings(table: "pa.Table", part: Part) -> list[str | None]:
    """Each row's spacing, which only the record's sources.json held."""
    stored = _sources(part.folder if isinstance(part.info, RunInfo) else part.folder.parent)
    if not (spaced := [each for each in stored.get("references", []) if each["spacing"]]):
        return [None] * len(table)
    from workbench.formats.geometry import spell_sides

    known = {(r["split"], r["case"], r["structure"]): spell_sides(r["spacing"]) for r in spaced}
    rows = zip(*(table[key].to_pylist() for key in ("split", "case", "structure")), strict=True)
    return [known.get(row) or known.get((row[0], row[1], None)) for row in rows]


def studies(arms: Sequence[Arm]) -> Iterator[StudyInfo]:
    """Each shipped study of which these arms hold a baseline and one more, the plainest last."""
    trained = [arm for arm in arms if arm.trainer]
    baselines = sorted((arm for arm in trained if arm.runs), key=lambda arm: -len(arm.changes))
    for baseline in baselines:
        for name, (reader, lines) in _STUDIES.items():
            if baseline.fits(next(iter(lines.values()))):
                found, shown = _around(baseline, trained, lines)
                if len(found) > 1:
                    command = _command(name, baseline, lines)
                    yield StudyInfo(name, reader, found, shown, command, baseline.last_worked_on)


def _around(
    baseline: Arm, arms: Sequence[Arm], lines: dict[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """By label, the ids of the arms that fit, and the lines with each `*` filled in."""
    (label, first), *others = lines.items()
    found, shown = {label: baseline.id}, {label: first}
    training = baseline.runs[0].info.training
    for label, line in others:
        alike = [arm for arm in arms if _differs_only_in(arm, line, baseline, first)]
        varied = key_of(line.split()[-1])
        values = [str(arm.settings[varied]) for arm in alike if varied in arm.info.overrides]
        for value in sorted(values) if "*" in line else [""]:
            own_label, own = label.replace("*", value), line.replace("*", value)
            settings = own.replace("steps=tiled", f"steps={training and training.epoch_steps}")
            if fitting := [arm for arm in alike if arm.fits(settings)]:
                found[own_label] = min(fitting, key=lambda arm: len(arm.changes)).id
            if fitting or "*" not in line:
                shown[own_label] = own
    return found, shown


def _command(study: str, baseline: Arm, lines: dict[str, str]) -> list[str]:
    # Every grid has a size, so the baseline's is shared by the study's arms.
    varied = {key_of(word) for line in lines.values() for word in line.split()} - {"grid.size"}
    shared = [word for word in baseline.arguments if key_of(word) not in varied]
    return [*shared, f"study={study}", f"seed={','.join(map(str, baseline.seeds))}"]


def _differs_only_in(arm: Arm, line: str, baseline: Arm, baseline_line: str) -> bool:
    own, baselines = (set(map(key_of, each.split())) for each in (line, baseline_line))
    chosen = {*arm.info.overrides, *(set(baseline.info.overrides) - baselines)} - own
    alike = all(arm.settings.get(key) == baseline.settings.get(key) for key in chosen)
    return alike and arm is not baseline and not unnamed_differences([baseline, arm])
