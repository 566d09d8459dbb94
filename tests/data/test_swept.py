import numpy as np
import pytest
from PIL import Image

from workbench.scoring.kept import kept_mask
from workbench.store.store import Store


def read(path):
    return np.asarray(Image.open(path))


@pytest.mark.parametrize(("arm", "least"), [("grid=tiled", 0.9), ("grid=resized", 0.7)])
def test_a_signal_in_the_low_bits_is_learnt_at_every_size(deep, arm, least):
    assert all((read(path) >> 8 == 128).all() for path in deep.data.glob("*/images/*"))
    store = Store(deep.store)
    scores = store.scores([store.arm(arm)], "dice", "test")
    assert len(scores) == 4 and scores["value"].min() > least


@pytest.mark.parametrize("arm", ["grid=tiled", "grid=resized"])
def test_images_of_any_size_are_scored_on_their_own_pixels_alone(deep, arm):
    store = Store(deep.store)
    (run,) = store.arm(arm).runs
    for row in store.scores([store.arm(arm)], "dice").itertuples():
        reference = read(deep.data / row.split / f"masks/{row.case}.png") > 0
        prediction = read(kept_mask(run.folder, row.split, row.case)) > 0
        assert prediction.shape == reference.shape
        assert (row.tp, row.fp, row.fn) == (
            np.sum(reference & prediction),
            np.sum(~reference & prediction),
            np.sum(reference & ~prediction),
        )


def test_a_data_set_in_one_yaml_file_trains_its_colours_as_named_structures(own):
    scores = Store(own.store).scores(metric="dice", split="test")
    means = scores.groupby("structure")["value"].mean()
    assert list(means.index) == ["left", "right"] and means.min() > 0.95
