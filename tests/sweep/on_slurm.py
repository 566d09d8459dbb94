"""Run a sweep on a one-node SLURM, disturb its tasks, and print what the queue holds afterwards.

Start this only under `unshare --net --uts --pid --fork --mount-proc`. The daemons end with it.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

CONFIG = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
AuthType=auth/none
CredType=cred/none
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
AuthInfo=cred_expire=5
ReturnToService=2
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
NodeName=localhost NodeAddr=127.0.0.1 CPUs=3 RealMemory=64000
PartitionName=main Nodes=localhost Default=YES State=UP
"""


def run(command):
    return subprocess.check_output(command.split(), text=True)


def start_slurm(folder):
    if os.getpid() != 1 or run("ip -oneline link show up"):
        sys.exit("These are no new namespaces, so SLURM is not started.")
    socket.sethostname("localhost")
    # SLURM resolves no name unless an interface besides the loopback has an address.
    run("ip link add here type veth peer name there")
    run("ip address add 10.0.0.1/30 dev here")
    for interface in "lo", "here", "there":
        run(f"ip link set {interface} up")
    (config := folder / "slurm.conf").write_text(CONFIG.format(folder=folder))
    os.environ["SLURM_CONF"] = str(config)
    for daemon in "slurmctld", "slurmd":
        with (folder / f"{daemon}.log").open("w") as log:
            subprocess.Popen([daemon, "-D"], stdout=log, stderr=log)


def wait_until(holds):
    deadline = time.monotonic() + 240
    while not holds():
        assert time.monotonic() < deadline, run("squeue --states=all")
        time.sleep(0.1)


def main(folder, own, command):
    start_slurm(folder)
    (own / "pause").touch()
    (log := own / "steps.log").touch()
    sweep = subprocess.Popen(command, stdout=sys.stderr)
    wait_until(lambda: log.read_text().count("\n") == 3 * 12 or sweep.poll() is not None)
    pids = {step["seed"]: step["pid"] for step in map(json.loads, log.read_text().splitlines())}

    run("scancel 1_3 1_2")  # the pending task, and a running one
    os.kill(pids[1], signal.SIGKILL)
    os.kill(pids[2], signal.SIGUSR2)  # as SLURM does before the time limit
    wait_until(lambda: not any(Path(f"/proc/{pid}").exists() for pid in pids.values()))
    (own / "pause").unlink()
    wait_until(lambda: sweep.poll() is not None)
    wait_until(lambda: not run("squeue --noheader --states=running,completing"))
    tasks = run("squeue --noheader --array --states=all --format=%i=%T").split()
    print(json.dumps([sweep.returncode, dict(task.split("=") for task in tasks)]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
