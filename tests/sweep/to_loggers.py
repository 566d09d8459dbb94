"""Log a run that restarts once to each logger, and print the validation Dice that each then holds.

Start this only under `unshare --net`.
"""

import json
import socket
import struct
import sys
from pathlib import Path

from workbench.store.manifests import ArmInfo
from workbench.trainers.loggers import RunLog, log_folder
from workbench.trainers.running import RunSpec

PATIENT = "Okafor"
ROWS = [{"step": 8 * n, "loss": 1 / n, "val_dice": n / 4, f"dice_{PATIENT}": 0.5} for n in (1, 2)]


def from_tensorboard(folder):
    from tensorboardX.proto.event_pb2 import Event

    (path,) = folder.rglob("events.*")
    content = path.read_bytes()
    while content:  # each event lies between its length with a checksum, and its own checksum
        (size,) = struct.unpack("<Q", content[:8])
        event, content = Event.FromString(content[12 : 12 + size]), content[16 + size :]
        yield from (
            (event.step, v.simple_value) for v in event.summary.value if v.tag == "val_dice"
        )


def from_mlflow(folder):
    from mlflow import MlflowClient

    client = MlflowClient(folder.as_uri())
    (run,) = client.search_runs([client.get_experiment_by_name("store").experiment_id])
    assert run.info.status == "FINISHED" and run.data.params["loss"] == "focal"
    return [(m.step, m.value) for m in client.get_metric_history(run.info.run_id, "val_dice")]


def from_wandb(folder):
    from wandb.proto.wandb_internal_pb2 import Record

    paths = list(folder.glob("wandb/offline-run-*/*.wandb"))
    assert len({path.name for path in paths}) == 1  # one id
    for path in paths:
        content = path.read_bytes()[7:]
        while content:  # in a file of one block: a checksum, a length and a kind, then the record
            (size,) = struct.unpack("<H", content[4:6])
            record, content = Record.FromString(content[7 : 7 + size]), content[7 + size :]
            if row := {
                each.key or each.nested_key[0]: each.value_json for each in record.history.item
            }:
                yield int(row["trainer/global_step"]), float(row["val_dice"])


def main(store):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    settings = {"loss": "focal", "model.start": f"/scans/{PATIENT}.pt"}
    arm = ArmInfo("0123456789ab", "loss=focal", "trained", settings=settings, folds=["Li", PATIENT])
    run, found = RunSpec(store, arm, 1, PATIENT, 1, (), None), {}
    store.mkdir()
    for read in from_tensorboard, from_mlflow, from_wandb:
        name = read.__name__.removeprefix("from_")
        for rows in 1, 2:
            log = RunLog(name, run, store)
            print(f"a warning about {PATIENT}")
            log.add(ROWS[:rows])
            log.close(recorded=rows == 2)
        found[name] = sorted(read(log_folder(store, name)))
    print(json.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
