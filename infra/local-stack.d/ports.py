"""Prints the first of COUNT free loopback ports in a row. Usage: ports.py COUNT [FIRST]"""

import random
import socket
import sys

# Below the ports that the system hands to outgoing connections, which could take ours before we listen.
CANDIDATES = range(21000, 32000)


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except (OSError, OverflowError):
            return False
        return True


def main(count: str, wanted: str | None = None) -> None:
    if wanted is not None and not wanted.isdecimal():
        sys.exit(f"local-stack: SVC_STACK_BASE_PORT must be a number, not {wanted}")
    for first in [int(wanted)] if wanted else random.sample(CANDIDATES, 100):
        if all(is_free(first + offset) for offset in range(int(count))):
            print(first)
            return
    sys.exit(f"local-stack: the {count} ports from {first} up are not all free; set another SVC_STACK_BASE_PORT")


if __name__ == "__main__":
    main(*sys.argv[1:])
