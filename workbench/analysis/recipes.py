"""How an arm was made, in the sentences of a methods section."""

from collections.abc import Iterable
from typing import Any

from workbench.analysis.wording import listed, span
from workbench.store.arms import Arm, term
from workbench.store.manifests import BUILT_IN

TIMES = " \N{MULTIPLICATION SIGN} "
WORDS = {
    "model": {
        "unet": "a U-Net",
        "linknet": "a U-Net with additive skip connections",
        "resunet": "a residual U-Net",
        "resnet18": "a U-Net with a ResNet encoder",
    },
    "loss": {
        "cce": "cross-entropy",
        "cce_dice": "cross-entropy plus Dice",
        "dice": "Dice",
        "iou": "IoU",
        "tversky": "Tversky",
        "focal_tversky": "focal Tversky",
        "lovasz": "Lov\N{LATIN SMALL LETTER A WITH ACUTE}sz",
        "generalized_dice": "generalised Dice",
        "cldice": "clDice",
    },
    "train.batch_dice": {"True": "over the whole batch", "False": "per sample"},
    "model.down": {"pool": "max-pooling", "stride": "strided convolution"},
    "optimiser": {"adam": "Adam", "adamw": "AdamW", "sgd": "SGD", "muon": "Muon"},
    "train.normalise": {
        "standardise": "standardised within each case",
        "scale": "scaled to the range 0 to 1",
        "ct": "clipped and standardised by the foreground of the training cases",
    },
}
PARTS = {"model": "{}", "loss": "the {} loss", "optimiser": "the {} optimiser"}
PHRASES = {
    "model.filters": "{} filters at the first level",
    "model.blocks": "{} downsampling stages",
    "model.down": "{} to downsample",
    "model.up_convs": "decoder blocks of depth {}",
    "model.skips": "",  # the model's name says it
    "model.residual": "",
    "model.sha256": "",
    "loss.cce_weight": "a cross-entropy weight of {}",
    "train.lr": "a learning rate of {}",
    "train.batch_dice": "overlap losses computed {}",
    "train.batch_size": "a batch size of {}",
    "train.max_steps": "{} steps",
    "data.train_cases": "{} training cases",
}
REPEATS = ("grid.kind", "train.budget")  # of `grid` and `budget`
AUGMENTING = ("augment", "train.flips", "train.jitter")
SHARES = ("train.warmup", "train.foreground", "augment.share", "augment.scale")
AUGMENTATIONS = {
    "augment.rotation": "rotation by up to {} degrees",
    "augment.scale": "scaling by up to {}",
    "augment.gamma": "gamma changes of up to {}",
    "augment.noise": "Gaussian noise with an SD of up to {}",
    "augment.blur": "blur with an SD of up to {} pixels",
}


class Recipe:
    """An arm's settings as its runs had them: with the planned values, which may vary by fold."""

    def __init__(self, arm: Arm) -> None:
        self.arm = arm
        self.trainings = [run.info.training for run in arm.runs if run.info.training]
        self.runs = [
            run.info.arm.settings | (run.info.training.plan if run.info.training else {})
            for run in arm.runs
        ]

    def has(self, key: str) -> bool:
        return any(run.get(key) for run in self.runs)

    def __getitem__(self, key: str) -> str:
        words = WORDS.get(key, {})
        values = (run.get(key, self.arm.setting(key)) for run in self.runs)
        if key in SHARES:
            values = (f"{100 * (value or 0):.10g}%" for value in values)
        return listed((words.get(str(value)) or _spoken(value) for value in values), "or")

    def under(self, group: str) -> list[str]:
        """A group's own settings, such as `gamma 2`. Classes of the workbench go unsaid."""
        return [
            PHRASES[key].format(value)
            if key in PHRASES
            else f"{key.partition('.')[2].replace('_', ' ').strip()} {value}".removesuffix(" true")
            for key in self.keys()
            if key.startswith(f"{group}.") and (value := self[key]) != "false"
            if not value.startswith(("workbench.", "torch.optim."))
        ]

    def sentences(self, name: str) -> list[str]:
        if self.arm.trainer == BUILT_IN and self.has("train.schedule"):
            return self._built_in(name)
        if self.has("trainer.command"):
            own = _aside(each for each in self.under("trainer") if not each.startswith("command "))
            return [f"{name} was trained by running {self['trainer.command']}{own}."]
        settings = _aside(f"{k} {self[k]}" for k in self.keys() if k.partition(".")[0] != "data")
        if not self.arm.trainer:
            return [f"The predictions of {name} were made elsewhere{settings}."]
        return [f"{name} was trained by the {self.arm.trainer} trainer{settings}."]

    def keys(self) -> list[str]:
        """Of the settings that have a value."""
        held = (key for run in self.runs for key, value in run.items() if value is not None)
        return [key for key in dict.fromkeys(held) if key not in REPEATS]

    def changes_from(self, base: "Recipe") -> str:
        def replaced(key: str) -> bool:  # it goes with a group's other choice
            group = key.partition(".")[0]
            return group != key and group in WORDS and self[group] != base[group]

        def phrase(key: str) -> str:
            if key in PARTS:
                return self._group(key)
            if key.startswith(AUGMENTING) and (text := self._augmented()) != base._augmented():
                return f"augmentation by {text}" if text else "no augmentation"
            return (
                PHRASES[key].format(self[key]) if PHRASES.get(key) else f"{key} set to {self[key]}"
            )

        keys = [k for k in dict.fromkeys([*self.keys(), *base.keys()]) if self[k] != base[k]]
        return listed([phrase(key) for key in keys if not replaced(key)] or ["other code or data"])

    def _group(self, key: str) -> str:
        known = key != "model" or self.arm.setting(key) in WORDS[key]
        return (PARTS[key] if known else "the {} network").format(self[key]) + _aside(
            self.under(key)
        )

    def _built_in(self, name: str) -> list[str]:
        rate = f"a learning rate of {self['train.lr']}"
        if self["train.schedule"] != "constant":
            rate += f" that fell to 0 on a {self['train.schedule']} schedule"
        if self.has("train.warmup"):
            rate += f", after a warm-up over {self['train.warmup']} of the steps"
        taken = span(f"{n:,}" for n in sorted(filter(None, (t.steps for t in self.trainings))))
        size = self["grid.size"]
        shapes = (run.get(key) for run in self.runs for key in ("grid.size", "grid.window"))
        is_volume = any(isinstance(shape, list) and len(shape) == 3 for shape in shapes)
        points = "voxels" if is_volume else "pixels"
        if self["grid.kind"] == "resized":
            batch = f"whole cases, resized to {size} {points}"
        else:
            kind = "random patches" if self["train.sampling"] == "random" else "tiles"
            batch = f"{kind} of {size} {points}" + " a side" * size.isdigit()
            if self.has("grid.spacing"):
                unit = "mm" if self._has_spacing() else f"of the files' {points}"
                batch += f", at a spacing of {self['grid.spacing']} {unit}"
        overlap = WORDS["train.batch_dice"][str(self.has("train.batch_dice"))]
        sentences = [
            f"{name} was {self._group('model')}, trained with {self._group('loss')}.",
            *[f"Overlap losses, such as Dice, were computed {overlap}."] * (not self.arm.own_code),
            f"It used {self._group('optimiser')} and {rate}.",
            f"Training took {taken} steps, each on {self['train.batch_size']} {batch}.",
        ]
        if self.has("data.train_cases"):
            sentences.append(f"The training set was limited to {self['data.train_cases']} cases.")
        if self.has("train.foreground") and self["train.sampling"] == "random":
            sentences.append(
                f"Of the patches, {self['train.foreground']} were placed on a structure."
            )
        sentences.append(f"Intensities were {self['train.normalise']}.")
        augmented = self._augmented()
        sentences.append(f"We augmented by {augmented}." if augmented else "We did not augment.")
        if self.has("train.patience"):
            sentences.append(
                f"Early stopping had a patience of {self['train.patience']} validations."
            )
        kept = "moving average of the weights" if self.has("train.ema") else "weights"
        sentences.append(f"Each run kept the {kept} with the best validation Dice.")
        if self["grid.kind"] == "tiled":
            sentences.append("Cases were predicted by sliding window.")
        mirrored = "Predictions were averaged over mirrored copies."
        return sentences + [mirrored] * self.has("grid.mirror")

    def _has_spacing(self) -> bool:
        """Whether the files say how large a pixel is."""
        scores = self.arm.runs[0].parts()[0].scores()
        return any(scores["reference_spacing"].unique().to_pylist())

    def _augmented(self) -> str:
        axes = self["train.flips"].replace(TIMES, " and ")
        always = ["flips" + f" along {axes}" * (axes != "true")] * self.has("train.flips")
        always += ["quarter turns"] * self.has("augment.turns")
        jitter = f"contrast and brightness changes of up to {self['train.jitter']}"
        always += [jitter] * self.has("train.jitter")
        parts = [listed(always)] if always else []
        if some := [text.format(self[key]) for key, text in AUGMENTATIONS.items() if self.has(key)]:
            parts.append(f"{listed(some)}, each in {self['augment.share']} of the patches")
        return ", and by ".join(parts)


def _aside(parts: Iterable[str]) -> str:
    return f" ({text})" if (text := ", ".join(filter(None, parts))) else ""


def _spoken(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(each, int | float | str) for each in value):
        return TIMES.join(map(_spoken, value))
    if isinstance(value, float):
        return f"{value:.10g}"
    return "none" if value is None else term("", value)[1:]
