"""`workbench score` on files named as VISCERAL Anatomy3 names them."""

import numpy as np
import pytest
from mask_files import refusal, save_volume, score, values
from support import cli

from workbench import leaderboard

TRUTHS = "10000014_1_CT_wb_58_5", "10000015_1_CT_wb_58_7", "10000014_1_CT_wb_86_5"


def write(folder, *names, shift=0):
    block = np.zeros((16, 6, 6), np.uint8)
    block[shift : shift + 10, 1:5, 1:5] = 1
    for name in names:
        save_volume(folder / f"{name}.nii.gz", block)
    return folder


def test_names_give_the_case_and_the_structure_whatever_their_tail(tmp_path):
    truth = write(tmp_path / "truth", *TRUTHS)
    names = "10000014_1_CT_wb_58", "10000015_1_ct_WB_58-final_2", "10000014_1_CT_wb_86_9"
    result = score(truth, write(tmp_path / "guess", *names, "10000015_1_CT_wb_86", shift=1))
    assert values(result, "case", "structure") == {
        ("10000014_1_CT_wb", "liver"): 0.9,
        ("10000014_1_CT_wb", "spleen"): 0.9,
        ("10000015_1_CT_wb", "liver"): 0.9,
    }
    assert "have no reference: 10000015_1_CT_wb_86" in result.err
    liver, guesses = truth / f"{TRUTHS[0]}.nii.gz", tmp_path / "guess"
    assert values(score(liver, guesses / f"{names[0]}.nii.gz")) == {"liver": 0.9}
    assert "different volumes" in refusal(score(liver, guesses / f"{names[2]}.nii.gz"))


def test_two_annotators_need_a_choice(tmp_path):
    truth = write(write(tmp_path / "truth", *TRUTHS), "10000014_1_CT_wb_58_8", shift=2)
    guess = write(tmp_path / "guess", *TRUTHS)
    assert "--annotator" in refusal(score(truth, guess))
    assert "--annotator" in refusal(score(truth, guess, "--annotator", 9))
    assert list(score(truth, guess, "--annotator", 8).frame["value"]) == [0.8, 1, 1]


def test_label_maps_with_a_channel_number_are_not_mistaken(tmp_path):
    truth = write(tmp_path / "truth", "10000014_1_CT_wb_0000")
    assert values(score(truth, write(tmp_path / "guess", "10000014_1_CT_wb_0000"))) == {"1": 1}


def test_partial_entries_reach_the_leaderboard(tmp_path):
    truth, store = write(tmp_path / "truth", *TRUTHS, "10000014_2_MRT1_wb_58_5"), tmp_path / "store"
    entries = {
        "livers": write(tmp_path / "livers", TRUTHS[0], "10000014_2_MRT1_wb_58"),
        "ct": write(tmp_path / "ct", *TRUTHS, shift=1),
    }
    assert "--partial" in refusal(score(truth, entries["ct"]))
    for arm, folder in entries.items():
        record = "--partial", "--into", store, "--arm", arm, "--deterministic"
        result = score(truth, folder, *record, metrics="dice,AVGDIST(unit=voxel)")
        assert result.status == 0 and "other reference masks" not in result.err
    tables = leaderboard(store).tables
    assert tables["winners"].cells() == [
        ["modality", "structure", "livers", "ct"],
        ["CT", "liver", "0.500", "*0.900"],
        ["CT", "spleen", "-", "*0.900"],
        ["MRT1", "liver", "*1.000", "-"],
    ]
    missed = np.linalg.norm([16, 6, 6])
    assert list(tables["distances"].frame["value"]) == pytest.approx([missed / 2, 0.1, 0.1, 0])
    assert cli("rescore", store, "--metrics", "hd95").status == 0
    assert "Mean hd95 in mm" in cli("leaderboard", store, "--distance", "hd95").out
