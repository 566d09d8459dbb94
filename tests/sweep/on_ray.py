"""Run a sweep on a two-node Ray cluster. Start this only under `unshare --net`.

A head node asks cloud metadata services about itself whatever it is told, so it gets no network.
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys

GET_FLAGS, SET_FLAGS, UP = 0x8913, 0x8914, 1


def bring_loopback_up():
    with socket.socket() as handle:

        def flags(name, request=GET_FLAGS, value=0):
            answer = fcntl.ioctl(handle, request, struct.pack("16sH22x", name.encode(), value))
            return struct.unpack("16sH22x", answer)[1]

        if any(flags(name) & UP for _, name in socket.if_nameindex()):
            sys.exit("This is no new network namespace, so Ray is not started.")
        flags("lo", SET_FLAGS, flags("lo") | UP)


def main(command):
    bring_loopback_up()
    os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    os.environ.pop("RAY_ADDRESS", None)
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        for _ in range(2):
            cluster.add_node(num_cpus=1, object_store_memory=80 * 2**20, include_dashboard=False)
        return subprocess.call(command, env=os.environ | {"RAY_ADDRESS": cluster.address})
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
