"""One run of any trainer, in this process."""

from workbench.store.manifests import ArmInfo
from workbench.sweep.composing import composing
from workbench.sweep.overrides import split_overrides
from workbench.trainers.catalogue import trainer_name
from workbench.trainers.running import RunSpec, train_and_record


def arm_of(folder, line):
    with composing(folder) as composer:
        settings = composer.arm(tuple(split_overrides(line))).settings
    return ArmInfo("0" * 12, "arm", "trained", settings=settings, trainer=trainer_name(settings))


def record(arm, dataset, folder, seed=1, report=lambda *_: None, metrics=("dice",)):
    (folder / "work").mkdir(parents=True, exist_ok=True)
    spec = RunSpec(folder / "store", arm, seed, None, 1, metrics, None, device="cpu")
    return train_and_record(spec, dataset, folder / "work", report)


def masks(run):
    return {name: digest for name, digest in run.info.files.items() if "/masks/" in name}


def scores(run):
    return run.all_parts()[0].scores().to_pandas()
