import numpy as np
import pandas as pd
import pytest
from support import cli, write_arm

from workbench.data.subjects import case_attributes
from workbench.messages import UserError
from workbench.store.store import Store

CASES = pd.Series(["a", "b", "c", "d"])


def subjects(table, cases=CASES, **answer):
    found = case_attributes(pd.DataFrame(table), pd.Series(cases), "t.csv", **answer)
    return list(found["subject"]) if "subject" in found else None


@pytest.mark.parametrize(
    "heading",
    [
        "SUBJECT",
        "patient",
        "patient_id",
        "PatientNo",
        "Patient #",
        "subject-ID",
        "participant",
        "pid",
        "pt_id",
        "MRN",
        "USUBJID",
        "id_patient",
        "anon_patient_id",
        "Animal",
        "Patienten-Nr",
    ],
)
def test_any_spelling_of_the_heading(heading):
    assert subjects({heading: ["P0", "p0", "Zo\u00eb", "zoe\u0308"]})[:2] == ["P0", "P0"]
    assert len(set(subjects({heading: ["P0", "p0", "Zo\u00eb", "zoe\u0308"]}))) == 2


def test_unknown_subjects_are_not_one_person():
    assert subjects({"subject": ["NA", "unknown", "", 3.0]}) == [None, None, None, "3"]


@pytest.mark.parametrize(
    ("table", "cases"),
    [
        ({"ID": [1, 1, 2, 2]}, CASES),
        ({"scan_id": [1, 1, 2, 2]}, CASES),
        ({"patient_ref": [1, 1, 2, 2]}, CASES),
        ({"who": ["P1", "P1", "P2", "P2"]}, CASES),
        ({"who": ["ct1", "ct1", "ct2", "ct2"]}, ["ct1_a", "ct1_b", "ct2_a", "ct2_b"]),
        ({"patient": [1, 1, 2, 2], "subject_id": [1, 2, 2, 3]}, CASES),
    ],
)
def test_a_doubtful_column_is_asked_about(table, cases):
    heading = next(iter(table))
    with pytest.raises(UserError, match=f"add data.subject={heading}.* add data.subject=none"):
        subjects(table, cases, option="data.subject=")
    assert len(set(subjects(table, cases, subject=heading.upper()))) == 2
    assert subjects(table, cases, subject="none") is None
    assert subjects(table | {"subject": [""] * 4}, cases) == [None] * 4


def test_columns_that_describe_a_case_raise_no_question():
    table = {"patient_age": [40, 40, 50, 50], "PatientSex": list("ffmm"), "id": [1, 2, 3, 4]}
    table |= {"site": ["s1", "s1", "s2", "s2"], "slice": [0, 1, 0, 1], "volunteer": list("yynn")}
    assert subjects(table, ["s1_0", "s1_1", "s2_0", "s2_1"]) is None


def test_slices_count_as_their_patients_in_an_import_and_in_attributes(tmp_path):
    rng = np.random.default_rng(0)
    gains = [0.1, 0.06, 0.04, 0.02, -0.02, -0.05]
    scores = pd.DataFrame(
        {"arm": arm, "seed": seed, "case": f"s{n}", "PatientNo": f"{'Pp'[n % 2]}{n // 10}"}
        | {"dice": 0.7 + (arm == "b") * gains[n // 10] + rng.normal(0, 0.002)}
        for arm in "ab"
        for seed in (1, 2, 3)
        for n in range(60)
    )
    scores.to_csv(tmp_path / "with.csv", index=False)
    scores.drop(columns="PatientNo").to_csv(tmp_path / "without.csv", index=False)
    scores[["case", "PatientNo"]].to_csv(tmp_path / "patients.csv", index=False)
    for name, more in {"with": [], "without": ["--attributes", tmp_path / "patients.csv"]}.items():
        cli("import", tmp_path / f"{name}.csv", "--into", tmp_path / name)
        row = cli("compare", tmp_path / name, "--format", "csv", *more).frame.iloc[1]
        assert (row["subjects"], row["verdict"]) == (6, "unresolved")


def test_stored_spellings_are_one_in_tables_and_exports(tmp_path):
    store, values = tmp_path / "store", [[0.5, 0.6, 0.7]]
    write_arm(store, "a", values, site=["Leeds", "LEEDS", "Caf\u00e9"], subject=["P0", "p0", "P1"])
    write_arm(store, "b", values, SITE=["Leeds", "leeds", "Cafe\u0301"], subject=["p0", "p0", "p1"])
    cli("export", store, tmp_path / "shared", "--keep-attributes", "Site")
    for scores in Store(store).scores(), Store(tmp_path / "shared").scores():
        assert set(scores["site"]) in ({"Leeds", "Caf\u00e9"}, {"Leeds", "Cafe\u0301"})
        assert scores["subject"].nunique() == 2


def test_an_export_hides_the_column_that_the_subjects_came_from(tmp_path):
    (tmp_path / "s.csv").write_text("case,patient,dice\na,Ann,0.8\nb,Bo,0.7\n")
    cli("import", tmp_path / "s.csv", "--into", tmp_path / "store", "--arm", "x")
    cli("export", tmp_path / "store", tmp_path / "shared", "--keep-attributes", "patient")
    assert set(Store(tmp_path / "shared").scores()["patient"]) == {"subject-001", "subject-002"}
