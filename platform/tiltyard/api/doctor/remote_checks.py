"""The cluster at RAY_ADDRESS and the service at TILTYARD_URL. Neither is joined or given work."""

import os

from tiltyard.api.doctor.findings import Finding, call_with_timeout, ok
from tiltyard.errors import Fault


def cluster() -> Finding:
    if not (address := os.environ.get("RAY_ADDRESS")):
        return ok("RAY_ADDRESS is not set, so each run starts a Ray of its own, on loopback.")
    import psutil

    from tiltyard.cluster.connection import check_reachable

    call_with_timeout(lambda: check_reachable(address), address)
    # A driver talks to the node that it is on, through a socket file.
    if not any(process.info["name"] == "raylet" for process in psutil.process_iter(["name"])):
        raise Fault(f"RAY_ADDRESS is {address}, but no node of Ray is running on this machine.")
    return ok(f"RAY_ADDRESS is {address}, and a node of Ray is running on this machine.")


def service() -> Finding:
    from tiltyard.api.clients.service_client import service_key, service_url

    if not (url := service_url()):
        return ok("TILTYARD_URL is not set, so commands use this machine's store.")
    from tiltyard.api.clients.remote import RemoteClient

    caller = call_with_timeout(RemoteClient(url, service_key()).caller, url)
    found = f"{url} takes the key, as that of {caller['name']}{', an admin' if caller['admin'] else ''}."
    if not caller["has_driver"]:
        advice = "Start `tiltyard up` there, or submissions will wait."
        return Finding("warning", f"{found} It has no driver.", advice)
    return ok(found)
