"""data=hippocampus: task 4 of the Medical Segmentation Decathlon, by subject."""

import re
from dataclasses import replace

from workbench.data.layouts import nnunet
from workbench.data.spec import DataSpec, ListedCase
from workbench.messages import UserError


def list_cases(spec: DataSpec) -> list[ListedCase]:
    cases = nnunet.list_cases(spec)
    settled = spec.subject or any("subject" in case.attributes for case in cases)
    return cases if settled else _paired(cases)


def _paired(cases: list[ListedCase]) -> list[ListedCase]:
    """The archive names no subjects. These are model-inferred: 2k-1 and 2k look like one person."""
    pairs = []
    for case in cases:
        if not (found := re.fullmatch(r"hippocampus_(\d+)", case.name)):
            raise UserError(
                f"{case.image} is not named like hippocampus_NNN. Use data=nnunet for other data."
            )
        pairs.append((int(found[1]) + 1) // 2)
    return [
        replace(case, attributes=case.attributes | {"subject": f"s{pair:03}"})
        for case, pair in zip(cases, pairs, strict=True)
    ]
