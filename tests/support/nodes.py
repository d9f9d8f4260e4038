"""Machines for `ray up` to log in to. Each has a network, a home, a host name and processes of its own.

They and the test, which plays the user's laptop, are on one bridge. There is no route beyond it.
"""

import ctypes
import os
import pwd
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil

from support.backends import eventually, program, skip_for_lack_of
from support.commands import write_submission

LAPTOP, HEAD, WORKERS = "10.0.0.1", "10.0.0.10", ["10.0.0.11", "10.0.0.12"]
# Where each machine sees its own folder. It must not cover the checkout.
DISK = Path("/media" if Path(__file__).resolve().is_relative_to("/mnt") else "/mnt")
_NETWORK = 0x40000000


def _ip(*lines, inside=()):
    subprocess.run(
        [*inside, program("ip", "iproute2"), "-batch", "-"], input="\n".join(lines), text=True, check=True
    )


@contextmanager
def private_network():
    """Moves this thread, and all that it starts, into a new network namespace."""
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open() as before:
        if os.geteuid() != 0 or libc.unshare(_NETWORK) != 0:
            skip_for_lack_of("root's right to make network namespaces")
        try:
            _ip(
                "link set lo up",
                "link add hub type bridge",
                f"addr add {LAPTOP}/24 dev hub",
                "link set hub up",
            )
            yield
        finally:
            assert libc.setns(before.fileno(), _NETWORK) == 0


class Machine:
    def __init__(self, address, folder, public_key, hidden):
        """Of the folder `hidden`, which holds the test's files and the other machines', it sees nothing."""
        self.address, self.folder, self.home = address, folder, folder / "home"
        self.cache = self.home / ".cache/tiltyard"
        name = f"node-{address.rpartition('.')[2]}"
        for made in ("home", "tmp"):
            (folder / made).mkdir(parents=True)
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / "host_key"], check=True)
        (folder / "authorized").write_text(public_key)
        others = [user for user in pwd.getpwall() if user.pw_uid]
        users = [f"root:*:0:0::{DISK}/home:/bin/bash", *(":".join(map(str, user)) for user in others)]
        (folder / "passwd").write_text("\n".join(users) + "\n")
        (folder / "hosts").write_text(f"127.0.0.1 localhost\n{address} {name}\n")
        (folder / "sshd_config").write_text(
            f"HostKey {DISK}/host_key\nAuthorizedKeysFile {DISK}/authorized\nStrictModes no\nPidFile none\n"
            f"SetEnv TMPDIR={DISK}/tmp RAY_TMPDIR={DISK}/tmp\n"
        )
        start = f"""
            set -e; hostname {name}; mount --bind {shlex.quote(str(folder))} {DISK}
            mount -t tmpfs none {shlex.quote(str(hidden))}; mount -t tmpfs none /run; mkdir /run/sshd
            mount --bind {DISK}/passwd /etc/passwd; mount --bind {DISK}/hosts /etc/hosts
            echo; {program("sshd", "OpenSSH's server")} -D -f {DISK}/sshd_config -E {DISK}/sshd.log & wait
        """
        apart = ["--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
        command = ["setpriv", "--pdeathsig=KILL", "unshare", *apart, "bash", "-c", start]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE)
        assert self._process.stdout.readline()
        pid = self._process.pid
        _ip(f"link add {name} type veth peer name eth0 netns {pid}", f"link set {name} master hub up")
        # Ray finds a node's address by the route to the outside. The laptop forwards nothing.
        wiring = ["link set lo up", f"addr add {address}/24 dev eth0", "link set eth0 up"]
        _ip(*wiring, f"route add default via {LAPTOP}", inside=["nsenter", "--net", f"--target={pid}"])
        eventually(lambda: socket.create_connection((address, 22)).close() is None, errors=OSError)

    def crash(self):
        """Kills all that runs on it but its SSH server, by which the autoscaler brings it back."""
        (init,) = psutil.Process(self._process.pid).children()
        doomed = [child for child in init.children(recursive=True) if child != init.children()[0]]
        for process in doomed:
            try:
                process.kill()
            except psutil.NoSuchProcess:
                continue

    def replace(self):
        """A crash from which it comes back with an empty cache, as a cloud's new instance does."""
        self.crash()
        shutil.rmtree(self.cache)

    def cached(self):
        return [path.name for pattern in ("models/*", "drafts/*/*") for path in self.cache.glob(pattern)]

    def close(self):
        everything = psutil.Process(self._process.pid).children(recursive=True)
        self._process.kill()
        self._process.communicate()
        psutil.wait_procs(everything, timeout=20)


def tool(name):
    return str(Path(sys.executable).with_name(name))


def working_dir(folder, model, reward, **fields):
    """A job's folder, with a submission and its models. It reaches the head, and no other node."""
    folder.mkdir()
    repos = [
        repo if isinstance(repo, str) else shutil.copytree(repo, folder / repo.name).name
        for repo in (model, reward)
    ]
    write_submission(folder / "model.json", *repos, engine="transformers", **fields)
    return folder
