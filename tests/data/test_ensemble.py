import numpy as np

from workbench.store.store import Store
from workbench.trainers.ensemble import Ensemble


def test_runs_on_different_grids_are_averaged_on_the_images(deep):
    store = Store(deep.store)
    both, other = (
        Ensemble(store, store.arm(arm).runs[:1], "cpu") for arm in ("grid=tiled", "grid=resized")
    )
    both.models += other.models
    image, geometry, _ = both.read([min((deep.data / "test/images").iterdir())])
    alone = [model.predict(image, geometry, "").class_probabilities() for model in both.models]
    labels, planes = both.predict(image, geometry, with_probabilities=True)
    np.testing.assert_allclose(planes, np.mean(alone, axis=0), atol=1e-6)
    assert np.array_equal(labels, np.argmax(planes, axis=0))
