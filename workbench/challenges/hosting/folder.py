"""An organiser's folder. Everything in it is private but the board."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from workbench.challenges.hosting.images import copy_examples, copy_hidden_images
from workbench.challenges.leaderboard.means import Rules
from workbench.challenges.programs.limits import Limits
from workbench.challenges.programs.mounts import refuse_visible
from workbench.data.labels import Labels
from workbench.data.pairing import list_files, name_files
from workbench.files import read_json, write_json
from workbench.formats.extensions import DICOM, ITK, extension, stem
from workbench.formats.rasters import read_raster
from workbench.formats.volumes import write_volume
from workbench.messages import UserError
from workbench.metrics.catalogue import Metric, parse_metrics
from workbench.scoring.anatomy3 import is_anatomy3, structure_files
from workbench.scoring.case_files import CHOOSE_ANNOTATOR, FilePair, entered_cases
from workbench.scoring.cases import score_cases
from workbench.scoring.pairs import ScoreOptions
from workbench.store.writing import create_store
from workbench.validation import Number, Settings

TERMS_FILE = "challenge.json"


class Terms(Settings):
    """The contents of challenge.json."""

    title: str
    metrics: Annotated[list[str], Field(min_length=1)]  # the first one ranks
    labels: dict[int, str]  # by value; none where each structure has a file of its own
    binary: bool
    tie: Annotated[Number, Field(ge=0)]
    cutoff: Number | None
    rules: Literal["standard", "anatomy3"] = "standard"
    regions: dict[str, tuple[int, ...]] = Field(default_factory=dict)
    ignore: tuple[int, ...] = ()
    background: int = 0
    limits: Limits = Field(default_factory=Limits)  # of a program, for each case


@dataclass(frozen=True)
class ProgramTerms:
    """What a challenge needs to run programs."""

    images: Path
    examples: Path | None
    limits: Limits


@dataclass(frozen=True)
class Challenge:
    path: Path
    terms: Terms

    @classmethod
    def open(cls, path: Path) -> "Challenge":
        try:
            return cls(path, Terms.checked({**read_json(path / TERMS_FILE)}))
        except UserError as error:
            raise UserError(f"{path / TERMS_FILE}: {error}") from error
        except (OSError, ValueError, TypeError) as error:
            raise UserError(
                f"{path} is not a challenge: {TERMS_FILE} is missing or damaged. Check the path, "
                "or make one with `workbench challenge init`."
            ) from error

    @property
    def private(self) -> Path:
        return self.path / "private"

    @property
    def references(self) -> Path:
        return self.private / "references"

    @property
    def images(self) -> Path:
        return self.private / "images"

    @property
    def examples(self) -> Path:
        return self.path / "examples"

    @property
    def records(self) -> Path:
        return self.private / "records"

    @property
    def metrics(self) -> list[Metric]:
        # Earlier releases wrote `auc` for the balanced accuracy.
        return parse_metrics({"auc": "AUC"}.get(name, name) for name in self.terms.metrics)

    @property
    def shown_metrics(self) -> list[str]:
        """Counts and volumes stay in the records, since they give away the references' sizes."""
        return [metric.name for metric in self.metrics if metric.direction]

    @property
    def labels(self) -> Labels | None:
        return replace(self.declared, binary=self.terms.binary) if self.terms.labels else None

    @property
    def declared(self) -> Labels:
        terms = self.terms
        return Labels(terms.labels, False, terms.regions, terms.ignore, terms.background)

    @property
    def cells(self) -> list[tuple[str, ...]]:
        """What can be entered: each structure, after its modality where files name one."""
        if self.labels:
            return [(name,) for name in self.labels.structures.values()]
        files = structure_files(list_files(self.references)).values()
        return list(dict.fromkeys(file.cell for file in files))

    @property
    def rules(self) -> Rules:
        return Rules(self.terms.tie, self.terms.cutoff, self.terms.rules)

    def failure(self, submission: Path, error: UserError) -> UserError:
        """Keep a message that may describe a reference, and return one fit for the participant."""
        log = self.private / "last_failure.txt"
        log.write_text(f"{submission}: {error}\n", encoding="utf-8")
        return UserError(
            f"{submission} could not be scored, which costs no attempt. The organiser finds the "
            f"cause in {log}."
        )


def create_challenge(
    path: Path,
    references: Path,
    title: str,
    metrics: Sequence[Metric],
    labels: Labels,
    rules: Rules,
    annotator: str | None = None,
    programs: ProgramTerms | None = None,
) -> tuple[Challenge, int]:
    """Check and copy the references and images. Returns the challenge and its number of cases."""
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise UserError(f"{path} already holds something. Give a new or empty folder.")
    if metrics[0].formula.missed == "undefined":
        raise UserError(f"{metrics[0]} has no value on a missed case. Put another metric first.")
    if soft := [metric for metric in metrics if metric.formula.needs_probabilities]:
        raise UserError(f"Entries are masks, and {soft[0]} needs probabilities. Leave it out.")
    if programs:
        refuse_visible(path, references, programs.images)
    cases = _reference_cases(references, annotator)
    _, pair = score_cases(cases, ScoreOptions(parse_metrics("dice"), labels)).cases[0]
    terms = Terms(
        title=title,
        metrics=[metric.name for metric in metrics],
        labels={} if cases[0].structure else pair.labels.names,
        binary=pair.labels.binary,
        tie=rules.tie,
        cutoff=rules.cutoff,
        rules=rules.name,  # type: ignore[arg-type]
        regions=labels.regions,
        ignore=labels.ignore,
        background=labels.background,
        limits=programs.limits if programs else Limits(),
    )
    path.mkdir(parents=True, exist_ok=True)
    challenge = Challenge(path, terms)
    with tempfile.TemporaryDirectory(dir=path, prefix=".") as draft:
        private = Path(draft, challenge.private.name)
        private.mkdir(mode=0o700)
        (private / ".gitignore").write_text("*\n")
        (copies := private / challenge.references.name).mkdir()
        for case in cases:
            _copy_reference(case.reference, copies)
        create_store(private / challenge.records.name)
        if programs:
            copy_hidden_images(programs.images, copies, hidden := private / challenge.images.name)
            if programs.examples:
                copy_examples(programs.examples, hidden, Path(draft, "examples"))
                Path(draft, "examples").rename(challenge.examples)
        private.rename(challenge.private)
    unused = None if programs else {"limits"}
    write_json(path / TERMS_FILE, terms.model_dump(mode="json", exclude=unused))
    return challenge, len({case.case for case in cases})


def _reference_cases(folder: Path, annotator: str | None) -> list[FilePair]:
    """Each reference as its own prediction, so that scoring them finds what is wrong with them."""
    if is_anatomy3(files := list_files(folder)):
        truths = structure_files(files, annotator, CHOOSE_ANNOTATOR)
        return entered_cases(truths, truths)
    return [FilePair(name, None, file, file) for name, file in name_files(folder).items()]


def _copy_reference(file: Path, folder: Path) -> None:
    # The voxels may lie in other files, and DICOM names the patient.
    if extension(file) in (*ITK, DICOM) or file.is_dir():
        raster = read_raster(file)
        write_volume(folder / f"{stem(file)}.nii.gz", raster.values, raster.geometry)
    else:
        shutil.copyfile(file, folder / file.name)
