"""Keeping this machine's paths out of a page that is sent to others."""

import re
from collections import Counter
from collections.abc import Iterable

from workbench.store.arms import Arm
from workbench.store.pseudonyms import Redaction
from workbench.store.store import Store

_FOLDERS = re.compile(r"^(~\w*|\.{1,2}|[A-Za-z]:)?[/\\](.*[/\\])?(?=[^/\\])")


def without_paths(store: Store) -> Store:
    """The same records, with their arms and failures worded as an export's are."""
    redaction, shared = Redaction(None), Store(store.path, store.attributes)
    shared.versions = [
        Arm(redaction.arm(arm.info), arm.runs, [redaction.attempt(a) for a in arm.unfinished])
        for arm in store.versions
    ]
    return shared


def without_folders(names: Iterable[str]) -> dict[str, str]:
    """Shorten the names that are paths to their last part. Different names stay different."""
    short = {name: _FOLDERS.sub("", name) for name in sorted(set(names))}
    uses = Counter(short.values())
    return {
        name: f"{last} ({place})" if uses[last] > 1 and last != name else last
        for place, (name, last) in enumerate(short.items(), 1)
    }
