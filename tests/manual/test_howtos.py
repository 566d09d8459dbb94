import json
import re
import shutil
import subprocess

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from mask_files import save, save_volume

from workbench import Store, compare
from workbench.data.synthetic import draw_retina


def write_retinas(names, images, masks, seed):
    rng = np.random.default_rng(seed)
    for name in names:
        image, mask = draw_retina(rng, 32, "normal", flagged=False)
        save(images / f"{name}.png", image)
        save(masks / f"{name}.png", mask)


@pytest.mark.slow
def test_the_tutorial(follow, tmp_path):
    printed = follow("tutorial.md", SEEDS="seed=1,2 data.size=32 data.train_cases=4")
    assert "precision, recall on test cases" in printed and r"\caption" in printed
    assert (tmp_path / "cases.png").exists() and (tmp_path / "report.html").exists()


@pytest.mark.slow
def test_a_new_loss(follow, tmp_path):
    for split, number in ("train", 10), ("test", 4):
        folder = tmp_path / "my_data" / split
        write_retinas(range(number), folder / "images", folder / "masks", number)
    printed = follow("howto-new-loss.md")
    assert "dice on validation cases, paired against loss=cce_dice" in printed
    assert re.search(r"\nloss=weighted +3 +4 +0\.\d{4} +[+-]0\.\d{4}", printed)
    assert "80% power" in printed
    assert [len(arm.runs) for arm in Store(tmp_path / "records/my_data").versions] == [3, 3, 3]
    assert "loss.weight=4" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_five_folds_of_scans(follow, tmp_path):
    rng = np.random.default_rng(0)
    for case in range(9):
        labels = np.zeros((16, 14 + case, 10), np.uint8)
        labels[3 : 8 + case, 4:11, 2:7] = 1
        affine = np.diag([(-1) ** case * 0.8, 0.8, 1.5, 1])
        scan = (100 * labels + rng.normal(200, 20, labels.shape)).astype(np.int16)
        files = {"scans/images": scan, "scans/masks": labels} if case < 8 else {"new_scans": scan}
        for folder, values in files.items():
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
            nib.save(nib.Nifti1Image(values, affine), tmp_path / folder / f"p{case}.nii.gz")
    printed = follow("howto-scans.md")
    assert (
        "loss=weighted" in printed
        and "10 runs to do" in printed
        and "3-D patches" in printed
        and "hd95 (mm)" in printed
    )
    assert len(Store(tmp_path / "records/scans").scores(metric="dice", split="cv")) == 2 * 8
    mask = nib.load(tmp_path / "new_masks/p8.nii.gz")
    assert mask.shape == labels.shape and np.allclose(mask.affine, affine)


def test_predictions_of_two_configurations(follow, tmp_path):
    rng = np.random.default_rng(0)
    names = {"background": 0, "liver": 1, "tumour": 2}
    for case in range(10):
        labels = np.zeros((24, 24, 16), np.uint8)
        labels[3 : 12 + case, 4:20, 3:13] = 1
        labels[6:11, 8:14, 5:10] = 2
        name = f"liver_{case:03}.nii.gz"
        save_volume(tmp_path / "nnUNet_raw/Dataset003_Liver/labelsTr" / name, labels)
        for arm, lost in ("2d", 0.3), ("3d_fullres", 0.1):
            folder = tmp_path / f"nnUNet_results/Dataset003_Liver/nnUNetTrainer__nnUNetPlans__{arm}"
            prediction = labels * (rng.random(labels.shape) > lost)
            save_volume(folder / f"fold_{case % 5}/validation" / name, prediction)
            (folder / "dataset.json").write_text(json.dumps({"labels": names}))
    printed = follow("howto-nnunet.md")
    assert len(re.findall(r"3d_fullres .* better", printed)) >= 3
    assert r"3d\_fullres" in (tmp_path / "results.tex").read_text()
    assert re.search(r"gain.*\+0\.12", (tmp_path / "paper-numbers.tex").read_text())
    assert not Store(tmp_path / "supplement").scores()["case"].str.contains("liver").any()
    if shutil.which("pdflatex"):
        command = ["pdflatex", "-interaction=nonstopmode", "paper"]
        log = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True).stdout
        assert b"Overfull" not in log


@pytest.mark.slow
def test_the_fives_study(follow, tmp_path):
    root = tmp_path / "FIVES" / "FIVES A Fundus Image Dataset for AI-based Vessel Segmentation"
    root.mkdir(parents=True)
    with pd.ExcelWriter(root / "Quality Assessment.xlsx") as workbook:
        for split, number in ("train", 12), ("test", 8):
            rows = [("ADGN"[n % 4], n + 1, 1, int(n < 4), 1) for n in range(number)]
            sheet = pd.DataFrame(rows, columns=["Disease", "Number", "IC", "Blur", "LC"])
            sheet.to_excel(workbook, sheet_name=split.title(), index=False)
            names = [f"{row[1]}_{row[0]}" for row in rows]
            write_retinas(names, root / split / "Original", root / split / "Ground truth", number)
    printed = follow("howto-fives.md", SEEDS="seed=1")
    assert "14 runs to do" in printed
    for expected in "generalized_dice", "matched steps", "flagged", "glaucoma", "peels=5":
        assert expected in printed
    assert len(Store(tmp_path / "records/fives").versions) == 14


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "baseline", "arms"),
    [
        ("howto-own-script.md", "trainer.idea=plain", ["trainer.idea=wide"]),
        ("howto-lightning.md", "trainer=builtin", ["trainer=net"]),
    ],
)
def test_a_trainer_of_ones_own(follow, tmp_path, page, baseline, arms):
    for split, number in ("train", 10), ("test", 4):
        folder = tmp_path / "my_data" / split
        write_retinas(range(number), folder / "images", folder / "masks", number)
    printed = follow(page, SEEDS="threads=1")
    assert printed.count(f"paired against {baseline}") == 2
    rows = compare(Store(tmp_path / "records/my_data")).frame.set_index("arm")
    own = rows.loc[arms]
    assert (own["seeds"] == 3).all() and (own["mean"] > 0.1).all()
    assert set(own["verdict"]) <= {"better", "worse", "unresolved"}
    (yaml,) = tmp_path.glob("mine/trainer/*.yaml")
    assert len(yaml.read_text().splitlines()) <= 5
