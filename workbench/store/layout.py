"""Where things lie in a store."""

import re
from pathlib import Path

from workbench.store.record import ArmInfo

LOCAL = ".local"  # claims, drafts and launchers' logs: nothing that a reader needs
MEMORY_FILE = "store.json"  # the baseline, and the set of cases that was last swept
ID_LENGTH = 12


def safe_name(text: str) -> str:
    """Reduce a user's text to something that is one harmless path component everywhere."""
    return re.sub(r"[^\w.]+", "-", text, flags=re.ASCII).strip("-.")[:60] or "unnamed"


def arm_folder(store: Path, arm: ArmInfo) -> Path:
    """The folder that holds this id already, whatever its label, or else a new one."""
    return min(store.glob(f"*-{arm.id}"), default=store / f"{safe_name(arm.label)}-{arm.id}")


def record_folder(arm: Path, seed: int) -> Path:
    return arm / f"seed-{seed}"


def record_folders(store: Path) -> list[Path]:
    return sorted(folder for folder in store.glob("[!.]*/seed-*") if folder.is_dir())


def find_record(store: Path, arm_id: str, seed: int) -> Path | None:
    return min(store.glob(f"*-{arm_id}/seed-{seed}"), default=None)
