"""Watching the processes that a command starts."""

import contextlib
import ipaddress
import time

import psutil


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class ProcessTree:
    """Every process that a command had, and every address on which one of them listened."""

    def __init__(self, command):
        self.command, self.seen, self.addresses = command, set(), set()
        self._root = psutil.Process(command.process.pid)

    def scan(self):
        with contextlib.suppress(psutil.Error):
            self.seen |= {self._root, *self._root.children(recursive=True)}
        pids = {process.pid for process in self.seen}
        for socket in psutil.net_connections():
            if (
                socket.pid in pids
                and socket.status in (psutil.CONN_LISTEN, psutil.CONN_NONE)
                and socket.laddr
            ):
                self.addresses.add(ipaddress.ip_address(socket.laddr.ip.removeprefix("::ffff:")))

    def until(self, condition):
        while not condition():
            assert self.command.process.poll() is None or condition(), self.command.stderr
            self.scan()
            time.sleep(1)

    def until_exit(self):
        self.until(lambda: self.command.process.poll() is not None)

    def named(self, title):
        """The running processes whose command line starts with the title."""
        found = []
        for process in self._root.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if " ".join(process.cmdline()).startswith(title):
                    found.append(process)
        return found

    def alive(self):
        return [process for process in self.seen if is_alive(process)]

    def assert_all_on_loopback(self, hosts_seen):
        assert self.addresses and all(address.is_loopback for address in self.addresses)
        hosts, pids = zip(*map(str.split, hosts_seen.read_text().splitlines()), strict=True)
        assert set(hosts) <= {"127.0.0.1", "::1", "localhost"}
        assert len(set(pids)) > 3  # The watch did reach Ray's own processes.
