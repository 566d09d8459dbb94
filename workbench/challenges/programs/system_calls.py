"""A seccomp filter for the system calls that namespaces do not contain."""

import errno
import platform
import socket
import struct

# The kernel's name for each processor, and then each call's number on them, in this order.
PROCESSORS = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
REFUSED = {
    # They hold memory that shows in no process's count.
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "shmget": (29, 194),
    "semget": (64, 190),
    "msgget": (68, 186),
    # The organiser's keyring is inherited.
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    # They steer other processes, or open much of the kernel.
    "ptrace": (101, 117),
    "process_vm_writev": (311, 271),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
    "io_uring_setup": (425, 425),
}
SOCKET = 41, 198
X32_CALLS = 0x40000000

LOAD, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x15, 0x35, 0x06
NUMBER, PROCESSOR, FIRST_ARGUMENT = 0, 4, 16  # offsets in struct seccomp_data
ALLOW, REFUSE = 0x7FFF0000, 0x00050000 | errno.ENOSYS  # on which libraries try another way


def seccomp_filter() -> bytes:
    """As classic BPF, which bubblewrap loads."""
    column = list(PROCESSORS).index(platform.machine())
    # Others, such as a virtual machine's line to its host, may ignore the network namespace.
    families = socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK
    # Each step: operation, value, and the verdicts if true and if false. None goes on.
    steps: list[tuple[int, int, int | None, int | None]] = [
        (LOAD, PROCESSOR, None, None),
        (IF_EQUAL, PROCESSORS[platform.machine()], None, REFUSE),
        (LOAD, NUMBER, None, None),
        (IF_AT_LEAST, X32_CALLS, REFUSE, None),
        *((IF_EQUAL, numbers[column], REFUSE, None) for numbers in REFUSED.values()),
        (IF_EQUAL, SOCKET[column], None, ALLOW),
        (LOAD, FIRST_ARGUMENT, None, None),
        *((IF_EQUAL, family, ALLOW, None) for family in families),
        (RETURN, REFUSE, None, None),
        (RETURN, ALLOW, None, None),
    ]
    places = {REFUSE: len(steps) - 2, ALLOW: len(steps) - 1}
    return b"".join(
        struct.pack("HBBI", operation, *(places[v] - at - 1 if v else 0 for v in verdicts), value)
        for at, (operation, value, *verdicts) in enumerate(steps)
    )
