"""Make `fixture/` with the release that wrote format 1.

git worktree add ../release e757a6c
PYTHONPATH=../release python tests/format1/make_fixture.py
"""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
from PIL import Image

WORK = Path("/tmp/format1")  # records hold the path of their data, so it is a neutral one
FIXTURE = Path(__file__).resolve().parent / "fixture"
SWEEP = (
    "sweep data=folder data.root=pictures records=trained model.filters=4 model.blocks=1 "
    "grid.size=16 train.batch_size=4 train.max_steps=40 train.validate_every=20 workers=1"
)
UNCLEAR = f"{SWEEP} train.lr=0.02 seed=1".replace(
    "=pictures records=trained", "=unclear records=on_unclear"
)
BASELINE = "'loss=cce_dice train.lr=0.02'"
METRICS = "--metrics dice,auc,hd95"

# What the release printed, by the name of its file in fixture/expected.
TABLES = {
    "compare": "compare trained",
    "compare_auc": "compare trained --metric auc",
    "cases": "cases trained",
    "list": "list trained",
    "boundary": "read boundary trained",
    "compare_export": "compare exported",
    "boundary_export": "read boundary exported",
    "compare_volumes": "compare outside --trust-imports",
    "compare_hd95": "compare outside --metric hd95 --arms near --arms far --baseline near",
    "compare_assd": "compare outside --metric assd --arms near --arms far --baseline near",
    "leaderboard": "leaderboard challenge/private/records",
}


def workbench(command, status=0):
    words = [sys.executable, "-m", "workbench", *shlex.split(command)]
    result = subprocess.run(words, cwd=WORK, capture_output=True, text=True, check=False)
    assert result.returncode == status, f"{command}\n{result.stderr}"
    return result.stdout


def ball(shape, centre, radius):
    return radius > np.linalg.norm(np.indices(shape).T - centre[::-1], axis=-1).T


def made(path):
    (WORK / path).parent.mkdir(parents=True, exist_ok=True)
    return WORK / path


def write_pictures(rng):
    for split, cases in ("train", 3), ("val", 2), ("test", 4):
        for case in (f"{split}{number}.png" for number in range(cases)):
            centre = rng.uniform(8, 16, 2)
            mask = ball((24, 24), centre, 6)
            image = 80 + 70 * mask + rng.normal(0, 20, mask.shape)
            image = image.clip(0, 255).astype(np.uint8)
            Image.fromarray(image).save(made(f"pictures/{split}/images/{case}"))
            Image.fromarray(mask).save(made(f"pictures/{split}/masks/{case}"))
            if split == "test":
                Image.fromarray(ball((24, 24), centre + 1, 6)).save(made(f"observer/{case}"))


def write_volumes(rng):
    for number in range(4):
        centre = rng.uniform(5, 7, 3)
        for folder, slip in ("references", 0), ("near1", 0.6), ("near2", 0.7), ("far", 2):
            mask = ball((12, 12, 12), centre + rng.normal(0, slip, 3), 4).astype(np.uint8)
            volume = nib.Nifti1Image(mask, np.diag([0.8, 0.8, 2.5, 1]))
            nib.save(volume, made(f"volumes/{folder}/scan{number}.nii.gz"))
    rows = "".join(f"scan{n},label_1,{0.7 + n / 100},{n % 2}\n" for n in range(4))
    made("published.csv").write_text("case,structure,dice,fold\n" + rows)


def write_records():
    workbench(f"{SWEEP} train.lr=0.02 study=boundary seed=1,2")
    workbench(f"{SWEEP} train.lr=1e30 seed=1", status=1)
    workbench("score pictures/test/masks observer --into trained --arm observer --deterministic")
    workbench("rescore trained --metrics auc")
    workbench("export trained exported")
    score = f"score volumes/references {METRICS} --labels 1=label_1 --into outside"
    workbench(f"{score} volumes/near1 --arm near --seed 1")
    workbench(f"{score} volumes/near2 --arm near --seed 2")
    workbench(f"{score} volumes/far --arm far --deterministic")
    workbench("rescore outside --metrics assd")
    workbench("import published.csv --into outside --arm published --deterministic")
    workbench("challenge init challenge --references volumes/references --labels 1=organ")
    for team, folder in ("Near", "near1"), ("Far", "far"):
        workbench(f"challenge submit challenge volumes/{folder} --participant {team}")
        workbench(f"challenge publish challenge --participant {team}")
    workbench("challenge board challenge")


def write_unclear():
    """Data about which a later sweep asks, or which it reads otherwise, and a run on it."""
    rng = np.random.default_rng(3)
    for split, cases in ("train", ["1_a", "1_b", "2_a", "3_a"]), ("test", ["1_c", "4_a"]):
        for case in cases:
            disc = ball((24, 24), rng.uniform(10, 16, 2), 6)
            mask = disc.astype(np.uint8)
            mask[:4, :8] = 255
            image = 60 + 70 * disc + mask * 0.6 + rng.normal(0, 10, mask.shape)
            view = ball((24, 24), np.array([12, 12]), 9)
            folders = {"images": image.clip(0, 255).astype(np.uint8), "masks": mask}
            for folder, pixels in (folders | {"labels": disc, "fov": view}).items():
                Image.fromarray(pixels).save(made(f"unclear/{split}/{folder}/patient{case}.png"))
    workbench(UNCLEAR)
    shutil.copytree(WORK / "on_unclear", WORK / "rescored_unclear")
    workbench("rescore rescored_unclear --metrics hd")
    table = workbench("cases rescored_unclear --metric hd --format csv")
    made("expected/unclear.csv").write_text(table)
    shutil.rmtree(WORK / "rescored_unclear")


def write_expected():
    for name, command in TABLES.items():
        made(f"expected/{name}.csv").write_text(workbench(f"{command} --format csv"))
    workbench(f"predict trained {BASELINE} pictures/test/images --out expected/predicted")
    shutil.copytree(WORK / "trained", WORK / "rescored")
    workbench("rescore rescored --metrics hd")
    hausdorff = workbench("compare rescored --metric hd --format csv")
    made("expected/compare_rescored.csv").write_text(hausdorff)


if __name__ == "__main__":
    WORK.mkdir()
    write_pictures(np.random.default_rng(1))
    write_volumes(np.random.default_rng(2))
    write_records()
    write_expected()
    write_unclear()
    # A store's .gitignore would hide it from git, and a traceback names this machine's folders.
    left_out = shutil.ignore_patterns(".gitignore", ".local", "traceback.txt", "rescored")
    shutil.rmtree(FIXTURE, ignore_errors=True)
    shutil.copytree(WORK, FIXTURE, ignore=left_out)
    shutil.rmtree(WORK)
