"""A packed arm of the user's own model, away from its code, its store and its data."""

from threading import Event

import numpy as np
import pytest
from challenges.entry_programs import needs_sandbox
from mask_files import refusal
from PIL import Image
from support import cli
from sweep.conftest import set_apart

from workbench.challenges.programs.limits import Limits
from workbench.challenges.programs.sandbox import sandboxed
from workbench.challenges.programs.unpacking import unpack_program
from workbench.scoring.kept import kept_mask
from workbench.store.store import Store


@needs_sandbox
@pytest.mark.slow
def test_an_own_model_is_packed_with_its_code(own, tmp_path):
    packed = tmp_path / "packed"
    command = "challenge", "pack", own.store, "loss=entropy", "--seed", 2, "--out", packed
    with set_apart(tmp_path):
        assert cli(*command, "--config-dir", own.config).status == 0
        assert "already holds" in refusal(cli(*command))
    held = {path.name for path in packed.iterdir()}
    assert held == {"run", "model", "workbench", "squares_model.py"}
    program, image = unpack_program(packed, tmp_path), own.data / "test/images/test 0.png"
    with sandboxed(program, [image], Limits(), 1, Event()) as ended:
        assert not ended.failure, ended.log.decode()
        mask = np.asarray(Image.open(ended.output / image.name))
    run = Store(own.store).arm("loss=entropy").runs[1]
    assert np.array_equal(mask, Image.open(kept_mask(run.folder, "test", "test 0")))
