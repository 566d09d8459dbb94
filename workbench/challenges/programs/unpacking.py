"""An entrant's folder, zip or container image as a program that is ready to run."""

import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from workbench.challenges.archives import copy_folder, unzip
from workbench.challenges.programs.mounts import (
    STANDARD_PATH,
    read_only,
    system_environment,
    system_mounts,
    tool,
)
from workbench.challenges.programs.sandbox import ISOLATION, RESERVED, Program
from workbench.files import file_digest, parse_json, value_digest
from workbench.messages import UserError
from workbench.tables.escaping import one_line

MAX_BYTES = 50_000_000_000
MAX_FILES = 200_000
SPARE_BYTES = 200_000_000  # of the disk, which an image never takes
UNPACKING_SECONDS = 3600
COPYING = (
    "--insecure-policy",
    "copy",
    "--quiet",
    "--dest-compress-format=gzip",
    "--dest-compress-level=1",
)
ZIP, GZIP = b"PK\x03\x04", b"\x1f\x8b"
HOME = Path("/program")
KINDS = (
    "Give a folder or zip with a file called `run`, an archive from `docker save`, or an OCI "
    "layout."
)


def unpack_program(source: Path, work: Path) -> Program:
    """Copy it into `work`, an empty folder. What runs is then what was handed in."""
    if not (source.is_dir() or source.is_file()):
        raise UserError(f"{source} is neither a folder nor a file. Check the path.")
    if source.is_file() and not _starts_with(source, ZIP):
        return _image(source, source.resolve(), ["docker-archive", "oci-archive"], work)
    (copy := work / "copy").mkdir()
    if source.is_dir():
        copy_folder(source, copy, MAX_BYTES, MAX_FILES, keep_links=True)
    else:
        unzip(source, copy, MAX_BYTES, MAX_FILES)
        first, *others = [path for path in copy.iterdir() if path.name != "__MACOSX"] or [copy]
        copy = first if first.is_dir() and not others else copy
    for path in (copy, *copy.rglob("*")):  # zips and mail lose the permission to execute
        if not path.is_symlink():
            path.chmod(0o755)
    if (copy / "oci-layout").exists():
        return _image(source, copy, ["oci"], work)
    if not (run := copy / "run").is_symlink():
        if not run.is_file():
            raise UserError(f"{source} is not a program. {KINDS}")
        with run.open("rb") as file:
            if (line := file.readline(256)).startswith(b"#!") and line.endswith(b"\r\n"):
                raise UserError(f"{source}: `run` has Windows line endings. Save it with Unix's.")
    mounts = {**system_mounts(), HOME: copy}
    return Program([str(HOME / "run")], mounts, system_environment(), str(HOME), _digest(copy))


def _starts_with(path: Path, signature: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(signature)) == signature


def _digest(folder: Path) -> str:
    def content(path: Path) -> str:
        if path.is_symlink():
            return str(path.readlink())
        return file_digest(path) if path.is_file() else ""

    return value_digest({str(p.relative_to(folder)): content(p) for p in folder.rglob("*")})


def _image(source: Path, image: Path, transports: list[str], work: Path) -> Program:
    skopeo, umoci = tool("skopeo", "skopeo"), tool("umoci", "umoci")
    (made := work / "image").mkdir()
    if image.is_file() and _starts_with(image, GZIP):  # on which some releases of skopeo fail
        if (done := _isolated(image, made, "/bin/sh", "-c", "gzip -d </source >tar")).returncode:
            raise _unreadable(source, done.stderr)
        image = made / "tar"
    faults = []
    for transport in transports:
        places = f"{transport}:/source", "oci:/var/tmp/layout:entry"
        if (done := _isolated(image, made, skopeo, *COPYING, *places)).returncode == 0:
            break
        faults.append(done.stderr)
    else:
        raise _unreadable(source, faults[0])
    for command in (
        (umoci, "raw", "unpack", "--rootless", "--image", "layout:entry", "root"),
        ("/bin/chmod", "-R", "u+rwX,go+rX,go-w,a-s", "root"),  # for the sandbox's user
        (skopeo, "inspect", "--config", "oci:/var/tmp/layout:entry"),
    ):
        if (done := _isolated(image, made, *command)).returncode:
            raise _unreadable(source, done.stderr)
    shutil.rmtree(made / "layout")
    (made / "tar").unlink(missing_ok=True)
    described = parse_json(done.stdout)
    config = described.get("config") or {}
    command_line = [*(config.get("Entrypoint") or []), *(config.get("Cmd") or [])]
    variables, start = config.get("Env") or [], config.get("WorkingDir") or "/"
    if not command_line or "\0" in "".join([*command_line, *variables, start]):
        raise UserError(f"{source} names no command. Build it with an ENTRYPOINT or a CMD.")
    pairs = (each.partition("=") for each in variables)
    environment = {"PATH": STANDARD_PATH} | {name: value for name, _, value in pairs if name}
    # One by one, so that no mount of ours lands on a path that the image could make a link.
    tops = (path for path in (made / "root").iterdir() if path.name not in RESERVED)
    mounts = {Path("/", path.name): path for path in tops}
    return Program(command_line, mounts, environment, start, value_digest(described))


def _isolated(image: Path, made: Path, *command: str) -> "subprocess.CompletedProcess[bytes]":
    """An image can name files and web addresses, so its unpacker sees neither."""
    arguments = [tool("bwrap", "bubblewrap"), *ISOLATION, "--cap-drop", "ALL", "--tmpfs", "/tmp"]
    arguments += read_only({**system_mounts(), Path("/source"): image})
    arguments += ["--proc", "/proc", "--dev", "/dev", "--bind", str(made), "/var/tmp"]
    arguments += ["--chdir", "/var/tmp", "--", *command]
    # Room for the archive inflated, its layers, and their files.
    least = max(shutil.disk_usage(made).free - 2 * MAX_BYTES, SPARE_BYTES)
    pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(
        arguments, stdin=nothing, stdout=pipe, stderr=pipe, env={"HOME": "/tmp"}
    ) as unpacker:
        try:
            for _ in range(10 * UNPACKING_SECONDS):
                if shutil.disk_usage(made).free < least:
                    break
                with suppress(subprocess.TimeoutExpired):
                    said = unpacker.communicate(timeout=0.1)
                    return subprocess.CompletedProcess(command, unpacker.returncode, *said)
        finally:
            unpacker.kill()
    raise UserError(
        f"The image takes more than {2 * MAX_BYTES // 10**9} GB, the free disk or an hour to "
        "unpack. Make it smaller."
    )


def _unreadable(source: Path, said: bytes) -> UserError:
    cause = one_line(said.decode(errors="replace")[-400:]).strip()
    return UserError(f"{source} cannot be unpacked as one image ({cause}). {KINDS}")
