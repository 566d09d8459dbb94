"""Finding a data set's cases. Each layout is a module with a function `list_cases`."""

from importlib import import_module

from workbench.data.spec import DataSpec, ListedCase
from workbench.messages import UserError, some

LAYOUTS = {
    "synthetic": "..synthetic",
    "fives": ".fives",
    "chase": ".chase",
    "folder": ".folder",
    "csv": ".manifest",
    "nnunet": ".nnunet",
    "hippocampus": ".hippocampus",
}


def list_cases(spec: DataSpec) -> list[ListedCase]:
    if spec.layout not in LAYOUTS:
        raise UserError(f"data.layout is '{spec.layout}'. Choose from {some(LAYOUTS, 9)}.")
    if spec.manifest and spec.layout != "csv":
        raise UserError(f"data={spec.layout} reads no data.manifest. Say data=csv.")
    if spec.root and spec.layout == "synthetic":
        raise UserError("data.root needs its layout too. Add data=folder, or data=nnunet.")
    cases: list[ListedCase] = import_module(LAYOUTS[spec.layout], __name__).list_cases(spec)
    named = (spec.subject or "none").lower() != "none"
    if named and not any("subject" in case.attributes for case in cases):
        raise UserError(f"data.subject: no table gives the cases a {spec.subject}. Use data=csv.")
    return cases
