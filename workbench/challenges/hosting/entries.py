"""Submitting and publishing. The records alone say who submitted when."""

import shutil
import unicodedata
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from filelock import FileLock

from workbench.challenges.hosting.checking import checked_cases
from workbench.challenges.hosting.folder import Challenge
from workbench.challenges.hosting.running import PROGRESS, run_hidden
from workbench.files import read_json, value_digest, write_json
from workbench.messages import UserError, some
from workbench.scoring.from_files import Destination, record_files
from workbench.scoring.pairs import ScoreOptions
from workbench.store.arms import Arm
from workbench.store.store import Store

WEEK = timedelta(weeks=1)
LONGEST_NAME = 80


@dataclass(frozen=True)
class Entry:
    """A scored submission. Its arm is called `Participant #2`."""

    participant: str
    number: int
    arm: Arm

    @property
    def scored(self) -> datetime:
        return datetime.fromisoformat(self.arm.runs[0].info.created)

    @property
    def next_attempt(self) -> str:
        return f"{self.scored + WEEK + timedelta(seconds=59.999999):%Y-%m-%d %H:%M} UTC"


def tidy_name(name: str) -> str:
    """With single spaces, and nothing that is invisible or steers a terminal."""
    spaced = " ".join(unicodedata.normalize("NFC", name).split())
    tidy = " ".join("".join(filter(str.isprintable, spaced)).split())
    if not any(map(str.isalnum, tidy)) or len(tidy) > LONGEST_NAME:
        raise UserError(
            f"A participant's name needs a letter or digit, and at most {LONGEST_NAME} characters."
        )
    return tidy


def participant_id(name: str) -> str:
    """The same for `Team A`, `team  a`, `TeamA` and `team_a`, and fit for a path."""
    folded = unicodedata.normalize("NFKC", tidy_name(name)).casefold()
    return value_digest([letter for letter in folded if letter not in " -_"])[:16]


def all_entries(challenge: Challenge) -> list[Entry]:
    """Oldest first."""
    arms = Store(challenge.records).versions
    labelled = [(*arm.info.label.rpartition(" #"), arm) for arm in arms if arm.runs]
    return [Entry(name, int(n), arm) for name, _, n, arm in labelled if name and n.isdecimal()]


def entries_of(challenge: Challenge, name: str) -> list[Entry]:
    wanted = participant_id(name)
    return [
        entry for entry in all_entries(challenge) if participant_id(entry.participant) == wanted
    ]


def runs_folder(challenge: Challenge, name: str, number: int) -> Path:
    """Where a program's logs and times are kept."""
    return challenge.private / "runs" / f"{participant_id(name)[:8]}-{number}"


def submit(
    challenge: Challenge,
    name: str,
    submission: Path,
    jobs: int | None = None,
    is_program: bool = False,
) -> Entry:
    """Check or run, and score. The attempt is spent at the moment when the record appears.

    A program spends it however many cases fail, or its failures could tell of the images for free.
    """
    with FileLock(challenge.private / "locks" / participant_id(name)):
        earlier = entries_of(challenge, name)
        if earlier and datetime.now(UTC) < earlier[-1].scored + WEEK:
            raise UserError(
                f"{earlier[-1].participant} has had this week's scored submission. The next one "
                f"can be scored from {earlier[-1].next_attempt}; --check tests the format any time."
            )
        participant = earlier[0].participant if earlier else tidy_name(name)
        number = max((entry.number for entry in earlier), default=0) + 1
        place = Destination(challenge.records, f"{participant} #{number}", deterministic=True)
        options = ScoreOptions(challenge.metrics, challenge.declared, jobs=jobs)
        runs = runs_folder(challenge, name, number)
        with (
            nullcontext(run_hidden(challenge, submission, runs, jobs))
            if is_program
            else checked_cases(challenge, submission, jobs)
        ) as cases:
            if not is_program:  # those of an entry that was removed, or never finished
                shutil.rmtree(runs, ignore_errors=True)
            try:
                (run,), _ = record_files(cases, options, place)
            except UserError as error:
                raise challenge.failure(submission, error) from error
        shutil.rmtree(runs / PROGRESS, ignore_errors=True)
    return Entry(participant, number, Arm(run.info.arm, [run]))


def publish(challenge: Challenge, name: str, number: int | None = None) -> Entry:
    """Make an entry, by default the newest, the one that stands for its participant."""
    entries = {entry.number: entry for entry in _known_entries(challenge, name)}
    if not (entry := entries.get(max(entries) if number is None else number)):
        raise UserError(
            f"{tidy_name(name)} has no entry {number}. Choose from {some(entries, 12)}."
        )
    _published_file(challenge, name).parent.mkdir(exist_ok=True)
    write_json(_published_file(challenge, name), _fingerprint(entry))
    return entry


def withdraw(challenge: Challenge, name: str) -> None:
    _known_entries(challenge, name)
    _published_file(challenge, name).unlink(missing_ok=True)


def published_entries(challenge: Challenge) -> list[Entry]:
    return [
        entry
        for entry in all_entries(challenge)
        if (path := _published_file(challenge, entry.participant)).exists()
        and read_json(path) == _fingerprint(entry)
    ]


def _known_entries(challenge: Challenge, name: str) -> list[Entry]:
    if not (entries := entries_of(challenge, name)):
        raise UserError(f"{tidy_name(name)} has no scored submission. Check the name.")
    return entries


def _published_file(challenge: Challenge, name: str) -> Path:
    return challenge.private / "published" / f"{participant_id(name)}.json"


def _fingerprint(entry: Entry) -> dict[str, str]:
    """With its time, so that a later entry which reuses a removed one's number stays private."""
    return {"arm": entry.arm.info.label, "scored": entry.scored.isoformat()}
