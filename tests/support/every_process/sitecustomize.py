"""On PYTHONPATH for every Python process that a test starts, Ray's own among them."""

import atexit
import gc
import os
import sys

LOOPBACK = ("127.0.0.1", "::1", "localhost")

# A life starts a dozen processes, and a third of their time for imports goes to collecting no garbage.
gc.set_threshold(2_000_000)
atexit.register(gc.freeze)  # Or they would go through all that they imported once more as they end.


def _watch(event, arguments):
    """Records each host that the process turns to, and blocks all but loopback."""
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname") and arguments[0]:
        host = arguments[0]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    with open(os.environ["HOSTS_SEEN"], "a") as seen:  # noqa: PTH123
        seen.write(f"{host} {os.getpid()}\n")
    if host not in LOOPBACK:
        raise OSError(f"{host} is not loopback")


if "HOSTS_SEEN" in os.environ:
    sys.addaudithook(_watch)
