import pandas as pd

from workbench.scoring.collapse import is_collapsed


def test_an_arm_that_delivers_one_small_structure_has_not_collapsed():
    rows = pd.DataFrame({"structure": ["liver", "node"], "tp": [0, 9], "fn": [90_000, 0]})
    rows = rows.assign(grid="source", split="test", case="a", fp=0)
    assert not is_collapsed(rows, 10**6)
    assert is_collapsed(rows.assign(tp=0, fn=9), 10**6)
