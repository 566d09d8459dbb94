"""One run of nnU-Net: plan, preprocess, train and predict.

A script for nnU-Net's own Python, so it imports nothing of the workbench.
"""

import json
import multiprocessing.dummy
import os
import random
import shutil
import sys
from contextlib import nullcontext
from importlib import import_module, metadata
from pathlib import Path
from typing import Any
from unittest.mock import patch


def main(run: dict[str, Any]) -> None:
    import numpy as np
    import torch
    from nnunetv2.run.run_training import maybe_load_checkpoint
    from nnunetv2.utilities.find_objects import recursive_find_trainer_class_by_name

    sys.path += run["folders"]
    module, _, name = run["trainer_class"].rpartition(".")
    kind = getattr(import_module(module), name) if module else None
    kind = kind or recursive_find_trainer_class_by_name(name)
    found = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(found if run["device"] == "auto" else run["device"])
    on_cpu = device.type == "cpu"
    # nnU-Net starts a pool even of one process, which takes seconds to import torch again.
    in_this_process = patch("multiprocessing.get_context", return_value=multiprocessing.dummy)
    with in_this_process if run["threads"] == 1 else nullcontext():
        plans, description = prepare(run)
    # On a CPU the network needs the cores, and a run without other processes repeats exactly.
    os.environ["nnUNet_n_proc_DA"] = str(0 if on_cpu else run["threads"])  # noqa: SIM112
    torch.set_num_threads(run["threads"] if on_cpu else 1)
    torch.backends.cudnn.benchmark = True
    for seed in random.seed, np.random.seed, torch.manual_seed:
        seed(run["seed"])
    trainer = kind(
        plans=plans | {"continue_training": True},
        configuration=run["configuration"],
        fold=0,
        dataset_json=description,
        device=device,
    )
    trainer.num_epochs = run["epochs"] or trainer.num_epochs
    if steps := run["epoch_steps"]:
        trainer.num_iterations_per_epoch = steps
        trainer.num_val_iterations_per_epoch = max(steps // 5, 1)
    maybe_load_checkpoint(trainer, True, False)
    out, end_epoch = Path(run["out"]), trainer.on_epoch_end

    def end_epoch_with_history() -> None:
        end_epoch()
        write_history(trainer, out / "history.csv")

    trainer.on_epoch_end = end_epoch_with_history
    trainer.run_training()
    write_history(trainer, out / "history.csv")
    if not all(each.isfinite().all() for each in trainer.network.parameters()):
        sys.exit("nnU-Net diverged: its weights are NaN or infinite.")
    predict(trainer, run)
    facts = {
        "device": torch.cuda.get_device_name() if device.type == "cuda" else device.type,
        "steps": trainer.num_epochs * trainer.num_iterations_per_epoch,
        "epoch_steps": trainer.num_iterations_per_epoch,
        "versions": {name: metadata.version(name) for name in ("nnunetv2", "torch")},
    }
    (out / "facts.json").write_text(json.dumps(facts))


def prepare(run: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The plans and the data set's description, once the cases are preprocessed."""
    from nnunetv2.experiment_planning import plan_and_preprocess_api as api
    from nnunetv2.paths import nnUNet_preprocessed, nnUNet_raw

    raw, folder = Path(nnUNet_raw, run["dataset"]), Path(nnUNet_preprocessed, run["dataset"])
    if not (ready := folder / "ready.json").exists():
        configuration, processes = run["configuration"], min(run["threads"], 4)
        api.extract_fingerprints([1], num_processes=processes, show_progress_bar=False)
        plans = folder / f"{api.plan_experiments([1], run['planner'])}.json"
        if configuration not in json.loads(plans.read_text())["configurations"]:
            sys.exit(f"nnU-Net plans no {configuration} for images of this size.")
        api.preprocess([1], plans.stem, [configuration], [processes], show_progress_bar=False)
        shutil.copy(raw / "splits_final.json", folder)
        plans.rename(ready)
    return json.loads(ready.read_text()), json.loads((raw / "dataset.json").read_text())


def write_history(trainer: Any, path: Path) -> None:
    curves = (trainer.logger.get_value(key, None) for key in ("train_losses", "mean_fg_dice"))
    lines = [
        f"{epoch * trainer.num_iterations_per_epoch},{epoch},{loss},{dice}\n"
        for epoch, (loss, dice) in enumerate(zip(*curves, strict=False), 1)
    ]
    path.write_text("".join(["step,epoch,loss,val_dice\n", *lines]))


def predict(trainer: Any, run: dict[str, Any]) -> None:
    """With the last weights and mirroring, as nnU-Net does. Arrays are saved as x, y, z."""
    import numpy as np
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    trainer.set_deep_supervision_enabled(False)
    predictor = nnUNetPredictor(device=trainer.device, allow_tqdm=False)
    network = getattr(trainer.network, "_orig_mod", trainer.network)  # as before it was compiled
    predictor.manual_initialization(
        network,
        trainer.plans_manager,
        trainer.configuration_manager,
        [network.state_dict()],
        trainer.dataset_json,
        type(trainer).__name__,
        trainer.inference_allowed_mirroring_axes,
    )
    reader = trainer.plans_manager.image_reader_writer_class()
    for number, files in enumerate(run["images"]):
        made = predictor.predict_single_npy_array(
            *reader.read_images(files), save_or_return_probabilities=run["probabilities"]
        )
        if run["probabilities"]:
            made, planes = made
            np.save(Path(run["out"], f"{number}-probabilities.npy"), planes.transpose(0, 3, 2, 1))
        np.save(Path(run["out"], f"{number}.npy"), made.T)


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text(encoding="utf-8")))
