import numpy as np
import pytest
from mask_files import TRUTH, disc, save
from support import cli, write_arm

CASES = ["=1+1", "<img src=x>", "case10", "case9", "e", "f"]


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """A baseline, three doses of a loss, and an outside arm with an awkward name."""
    store, rng = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    level = np.array([0.70, 0.82, 0.78, 0.90, 0.75, 0.85])
    columns = {"case": CASES, "flagged": ["true", "false"] * 3, "ward": list("uvwxyz")}

    def scores(shift):
        return level + shift + rng.normal(0, 0.002, (3, 1)) + rng.normal(0, 0.004, (3, 6))

    write_arm(store, {"loss": "cce_dice"}, scores(0), **columns)
    for alpha, shift in (0.5, -0.03), (0.1, 0.0), (0.9, 0.04):
        write_arm(store, {"loss": "boundary", "loss.alpha": alpha}, scores(shift), **columns)
    write_arm(store, "a_b & <i>50%</i>", scores(-0.05)[0], **columns)
    return store


@pytest.fixture
def scored(tmp_path):
    """Kept masks of three seeds. Case n is n pixels off at seed 1, and further at later seeds."""
    store = tmp_path / "store"
    for seed in 1, 2, 3:
        for n in range(5):
            save(tmp_path / "truth" / f"case{n}.png", TRUTH)
            save(tmp_path / f"guess{seed}" / f"case{n}.png", disc(x=30 + n * seed))
        folders = tmp_path / "truth", tmp_path / f"guess{seed}"
        into = "--into", store, "--arm", "net", "--seed", seed
        assert cli("score", *folders, "--metrics", "dice,hd95", "--jobs", 1, *into).status == 0
    return store
