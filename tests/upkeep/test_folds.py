"""A run's key is its arm, seed and fold."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import cli

from workbench.store.attempts import Attempt, claim, clear_leftovers
from workbench.store.layout import run_name
from workbench.store.manifests import ArmInfo, RunInfo, Training
from workbench.store.store import Store
from workbench.store.writing import drafting, publish, write_scores

ARM = ArmInfo("0123456789ab", "mine", "trained", settings={"loss": "own"}, trainer="command")
SITE = "../St Mary's"
FOLDS = ["2", "10", SITE]


@pytest.fixture
def store(tmp_path):
    """Seed 1 in every fold, and seed 2 in one, from a trainer that knows no steps."""
    store = tmp_path / "store"
    for seed, fold in [*((1, fold) for fold in FOLDS), (2, "2")]:
        row = {"split": "cv", "case": f"c{FOLDS.index(fold)}", "structure": "organ"}
        row |= {"metric": "dice", "grid": "source", "value": 0.5, "definition": "d", "status": "ok"}
        with drafting(store) as draft:
            write_scores(draft, pd.DataFrame([row]), ARM.label, seed, fold)
            pd.DataFrame({"loss": [0.5], "worst": [SITE]}).to_parquet(draft / "history.parquet")
            publish(store, draft, RunInfo(ARM, seed, "e", Training(), fold=fold))
    Attempt(ARM, 2, fold=SITE, failure="it diverged", blame="run").save(store)
    return store


@given(st.lists(st.none() | st.text(min_size=1), min_size=2, max_size=2, unique=True))
def test_each_fold_has_one_plain_folder_of_its_own(folds):
    one, other = (run_name(1, fold) for fold in folds)
    assert one.lower() != other.lower()
    assert one.isascii() and len(one) < 100 and not set(one) & set("/\\:*?[ ")


def test_folds_are_separate_runs(store):
    clear_leftovers(store)
    found = Store(store)
    (arm,) = found.arms
    assert list(found.scores()["fold"]) == list(found.history()["fold"]) == [*FOLDS, "2"]
    assert list(found.history()["worst"]) == [SITE] * 4
    assert arm.seeds == [1]
    with claim(store, ARM.id, 2, "10"):
        assert arm.unfinished[0].state(store) == "failed"
    with claim(store, ARM.id, 2, SITE):
        assert arm.unfinished[0].state(store) == "running"
        assert "running" in cli("prune", store, "--remove", "--yes", "--arms", ARM.id).err


def test_verify_notices_a_record_under_another_fold(store):
    assert cli("verify", store).status == 0
    folder = Store(store).arms[0].runs[0].folder
    folder.rename(folder.with_name("seed-1-fold-3"))
    assert "seed 1, fold 2 of arm" in cli("verify", store, "--format", "csv").out


def test_removing_a_seed_takes_all_its_folds(store):
    cli("prune", store, "--remove", "--yes", "--arms", ARM.id, "--seed", 1)
    assert [(run.seed, run.fold) for run in Store(store).arms[0].runs] == [(2, "2")]


def test_an_export_hides_the_name_of_a_fold(store, tmp_path):
    copy = tmp_path / "copy"
    assert cli("export", store, copy).status == 0
    assert cli("verify", copy).status == 0
    assert set(Store(copy).scores()["fold"]) == {"2", "10", "held-out-001"}
    assert "worst" not in Store(copy).history()
    for path in copy.rglob("*.json"):
        assert "mary" not in f"{path} {path.read_text()}".lower()
