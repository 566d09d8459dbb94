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
WITH_TABLES = ("csv", "nnunet", "hippocampus")


def list_cases(spec: DataSpec) -> list[ListedCase]:
    if spec.layout not in LAYOUTS:
        raise UserError(f"data.layout is '{spec.layout}'. Choose from {some(LAYOUTS, 9)}.")
    if spec.manifest and spec.layout != "csv":
        raise UserError(f"data={spec.layout} reads no data.manifest. Say data=csv.")
    if spec.subject and spec.subject.lower() != "none" and spec.layout not in WITH_TABLES:
        raise UserError(f"data={spec.layout} has no column to be the subject. Use data=csv.")
    if spec.root and spec.layout == "synthetic":
        raise UserError("data.root needs its layout too. Add data=folder, or data=nnunet.")
    return import_module(LAYOUTS[spec.layout], __name__).list_cases(spec)
