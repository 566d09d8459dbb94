"""Which of the machine's files a program sees, and bubblewrap's arguments for showing them."""

import shutil
import site
import sys
from collections.abc import Mapping
from pathlib import Path

from workbench.messages import UserError

Mounts = Mapping[Path, Path]  # for each path in the sandbox, the machine's

# Not all of /usr, since projects and their data often lie in /usr/src.
SYSTEM_PARTS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "share")
SYSTEM_FILES = ("/etc/alternatives", "/etc/ld.so.cache")
PYTHON_PARTS = ("bin", "lib", "lib64", "pyvenv.cfg")
STANDARD_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def tool(name: str, package: str) -> str:
    if not (path := shutil.which(name)):
        raise UserError(
            f"`{name}` is not installed, and no program is run without it. Install {package}, as "
            f"with `apt install {package}`."
        )
    return path


def system_mounts() -> Mounts:
    """The installed programs and libraries, with the Python that runs the workbench."""
    roots = "/", "/usr", "/usr/local"
    pythons = sys.prefix, sys.base_prefix, Path(sys.executable).resolve().parents[1]
    paths = [Path(root, part) for root in roots for part in SYSTEM_PARTS]
    paths += [Path(prefix, part) for prefix in pythons for part in PYTHON_PARTS]
    paths += map(Path, [*SYSTEM_FILES, *_user_packages()])
    return {path: path for path in paths if path.exists()}


def system_environment() -> dict[str, str]:
    packages = {"PYTHONPATH": own[0]} if (own := _user_packages()) else {}
    return {"PATH": f"{Path(sys.executable).parent}:{STANDARD_PATH}", **packages}


def _user_packages() -> list[str]:
    return [folder for folder in [site.getusersitepackages()] if folder in sys.path]


def refuse_visible(*secrets: Path) -> None:
    for secret in secrets:
        for shown in system_mounts():
            if secret.resolve().is_relative_to(shown.resolve()):
                raise UserError(
                    f"{secret} lies in {shown}, which programs can read. Move it out of there."
                )


def read_only(mounts: Mounts) -> list[str]:
    """A link is made anew, so that it leads somewhere in the sandbox and not on the machine."""
    arguments: list[str] = []
    for inside, path in mounts.items():
        how = ("--symlink", path.readlink()) if path.is_symlink() else ("--ro-bind", path)
        arguments += map(str, [*how, inside])
    return arguments
