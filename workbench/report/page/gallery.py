"""Pictures of cases, as a page carries them."""

import io
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from workbench.analysis.examples import best_and_worst, gains_and_losses
from workbench.analysis.panel import Panel
from workbench.messages import UserError, note
from workbench.report.figures.pictures import example_view
from workbench.report.page.charts import data_address
from workbench.scoring.replay import Replay
from workbench.store.arms import Arm

COUNT = 2  # cases at each end
SIDE = 480  # pixels


@dataclass(frozen=True)
class CasePictures:
    anchor: str
    case: str
    caption: str
    sources: dict[str, str]  # data addresses, by heading
    key: dict[str, str]


@dataclass(frozen=True)
class Gallery:
    arm_id: str
    caption: str
    cases: list[CasePictures] = field(default_factory=list)


def galleries(
    replay: Replay, panel: Panel, shown_names: dict[str, str], renamed: dict[str, str]
) -> list[Gallery]:
    """The baseline's best and worst cases, and each arm's largest losses and gains against it."""
    obstacles = {
        arm: next(filter(None, (replay.open(run).obstacle for run in arm.runs)), None)
        for arm in panel.arms
    }
    lacking = [f"{panel.names[a.id]}. No pictures: {why}." for a, why in obstacles.items() if why]
    if len(lacking) == len(obstacles):
        raise UserError(f"--images needs kept masks, and no arm has them. {lacking[0]}")
    for line in lacking:
        note(line)

    def gallery(arm: Arm) -> Gallery:
        if obstacles[arm]:
            return Gallery(arm.id, f"No pictures: {obstacles[arm]}.")
        if arm is panel.arms[0] or obstacles[panel.arms[0]]:
            examples = best_and_worst(replay.store, panel, arm, COUNT)
            caption = "Its best and worst cases, at its middle seed."
        else:
            examples = gains_and_losses(replay.store, panel, arm, COUNT)
            caption = (
                "Its largest differences from the baseline, which are means over the runs. Each "
                "side shows its middle run for that case."
                if examples
                else "It scores as the baseline does on every case."
            )
        cases = []
        for place, example in enumerate(examples, 1):
            view = example_view(replay, panel, example)
            sources = {name: _source(pixels, view.shape) for name, pixels in view.pictures.items()}
            text = ", ".join(filter(None, [example.reason, view.where]))
            name, key = shown_names[example.case], view.key(renamed) | view.errors
            cases.append(CasePictures(f"picture-{arm.id}-{place}", name, text, sources, key))
        return Gallery(arm.id, caption, cases)

    return list(map(gallery, panel.arms))


def _source(pixels: np.ndarray, shape: float) -> str:
    size = [max(1, round(SIDE * min(1, side))) for side in (1 / shape, shape)]
    file = io.BytesIO()
    picture = Image.fromarray(pixels).resize((size[0], size[1]), Image.Resampling.BOX)
    picture.save(file, "webp", quality=85, method=2)
    return data_address("webp", file.getvalue())
