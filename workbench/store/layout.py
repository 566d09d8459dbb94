"""Where things lie in a store."""

import re
from pathlib import Path

from workbench.files import value_digest
from workbench.store.manifests import ArmInfo, StudyInfo

LOCAL = ".local"  # claims, drafts and launchers' logs: nothing that a reader needs
STORE_FILE = "store.json"
PENDING_FILE = "pending.txt"
SEED_RULE_FILE = "seeds.json"  # in the folder of an arm
STUDY_FILES = "study-*.json"
ID_LENGTH = 12


def safe_name(text: str) -> str:
    """Reduce a user's text to something that is one harmless path component everywhere."""
    return re.sub(r"[^\w.]+", "-", text, flags=re.ASCII).strip("-.")[:60] or "unnamed"


def run_name(seed: int, fold: str | None = None) -> str:
    """A run within its arm, for a path: `1`, or `1-fold-3`."""
    if fold is None:
        return str(seed)
    # The digest keeps apart names that differ only in what a file system cannot hold or ignores.
    plain = safe_name(fold).lower()
    return f"{seed}-fold-{plain}" + f"-{value_digest(fold)[:8]}" * (plain != fold)


def run_key(arm_id: str, seed: int, fold: str | None = None) -> str:
    """A run within its store: the name of its claim and of its draft."""
    return f"{arm_id}-{run_name(seed, fold)}"


def key_of_folder(folder: Path) -> str:
    """The `run_key` of a record's or an attempt's folder."""
    return f"{folder.parent.name[-ID_LENGTH:]}-{folder.name.partition('-')[2]}"


def arm_folder(store: Path, arm: ArmInfo) -> Path:
    """The folder that holds this id already, whatever its label, or else a new one."""
    return min(store.glob(f"*-{arm.id}"), default=store / f"{safe_name(arm.label)}-{arm.id}")


def record_folder(arm: Path, seed: int, fold: str | None = None) -> Path:
    return arm / f"seed-{run_name(seed, fold)}"


def record_folders(store: Path) -> list[Path]:
    before = pending_folders(store)  # an import may begin or end during the listing
    folders = {folder for folder in store.glob("[!.]*/seed-*") if folder.is_dir()}
    return sorted(folders - before - pending_folders(store))


def pending_folders(store: Path) -> set[Path]:
    """The records of an import that is under way, or was killed. They do not count yet."""
    try:
        return {store / name for name in (store / PENDING_FILE).read_text("utf-8").splitlines()}
    except FileNotFoundError:
        return set()


def attempt_folders(store: Path) -> list[Path]:
    return sorted(store.glob("[!.]*/unfinished-*"))


def find_record(store: Path, arm_id: str, seed: int, fold: str | None = None) -> Path | None:
    return min(store.glob(f"*-{arm_id}/seed-{run_name(seed, fold)}"), default=None)


def study_file(store: Path, study: StudyInfo) -> Path:
    """The same study of other arms gets another file."""
    return store / f"study-{safe_name(study.name)}-{value_digest(study.arms)[:8]}.json"
