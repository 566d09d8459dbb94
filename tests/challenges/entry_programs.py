"""Small programs and images to hand in, and a challenge to hand them to."""

import hashlib
import io
import json
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from mask_files import GUESS, TRUTH, save
from support import cli

COPY = "cp /input/* /output"

needs_sandbox = pytest.mark.skipif(
    not all(map(shutil.which, ["bwrap", "skopeo", "umoci"])),
    reason="needs bubblewrap, skopeo and umoci",
)


def make_challenge(root, cases, *options):
    """Each image is a fair mask of its case, so a program need only copy it."""
    for case in cases:
        save(root / f"truth/{case}.png", TRUTH)
        save(root / f"scans/{case}.png", GUESS)
    folders = "--references", root / "truth", "--images", root / "scans"
    made = cli("challenge", "init", root / "contest", *folders, "--metrics", "dice", *options)
    assert made.status == 0, made.err
    return root / "contest"


def script(folder, text):
    folder.mkdir(exist_ok=True)
    (folder / "run").write_text(f"#!/bin/sh\n{text}\n")
    return folder


def submit(contest, program, name="Team A", *more):
    return cli("challenge", "submit", contest, "--program", program, "--participant", name, *more)


def case_runs(contest):
    (path,) = contest.glob("private/runs/*/cases.csv")
    return pd.read_csv(path, index_col="case", keep_default_na=False)


def _tar(files, links=()):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name.lstrip("/"))
            member.size, member.mode = len(content), 0o700
            archive.addfile(member, io.BytesIO(content))
        for name, target in dict(links).items():
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, str(target)
            archive.addfile(member)
    return buffer.getvalue()


def docker_archive(path, config, files=(), links=()):
    """As `docker save` writes one: a layer with this machine's sh and cp, and one with `files`."""
    tools = ["/bin/sh", "/bin/cp"]
    libraries = re.findall(r"(/\S+) \(", subprocess.check_output(["ldd", *tools], text=True))
    system = {name: Path(name).read_bytes() for name in [*tools, *libraries]}
    layers = {"1/layer.tar": _tar(system), "2/layer.tar": _tar(dict(files), links)}
    digests = [f"sha256:{hashlib.sha256(layer).hexdigest()}" for layer in layers.values()]
    described = {"os": "linux", "config": config, "rootfs": {"type": "layers", "diff_ids": digests}}
    manifest = [{"Config": "config.json", "RepoTags": ["entry:latest"], "Layers": list(layers)}]
    texts = {"config.json": described, "manifest.json": manifest}
    path.write_bytes(_tar(layers | {name: json.dumps(v).encode() for name, v in texts.items()}))
    return path
