"""On PYTHONPATH, this records each host that any Python process turns to, and blocks all but loopback."""

import os
import sys

LOOPBACK = ("127.0.0.1", "::1", "localhost")


def _watch(event, arguments):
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


sys.addaudithook(_watch)
