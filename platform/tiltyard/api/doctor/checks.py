"""The doctor's checks, in the order of its report."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tiltyard.api.arguments import AnyPath, path_or_none
from tiltyard.api.doctor import packages, remote_checks, storage
from tiltyard.api.doctor.findings import REINSTALL, DoctorReport, Finding, failure, ok, run_check

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|WEBHOOK_URL)$")
_MIN_SECRET_LENGTH = 6
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^\s/]+@")


def doctor(*, config: AnyPath | None = None) -> dict[str, Any]:
    """Whether this machine is `ready` for `run`, and the `checks`: `name`, `status`, `found`, `advice`."""
    return diagnose(config).as_json()


def diagnose(config: AnyPath | None) -> DoctorReport:
    findings = _findings(path_or_none(config))
    return DoctorReport({name: replace(finding, found=_redact(finding.found)) for name, finding in findings})


def _findings(config: Path | None) -> Iterator[tuple[str, Finding]]:
    downloads: Counter[Path] = Counter()
    yield "Python", run_check(packages.python, REINSTALL)
    yield "Packages", run_check(packages.packages, REINSTALL)
    yield from _checks_with_settings(config, downloads)
    for name, check, advice in (
        ("Home", storage.home, "Set TILTYARD_HOME to a folder that you can write in."),
        ("Database", storage.database, "Check TILTYARD_DATABASE or, without it, the file in the home."),
        ("Artifacts", storage.artifacts, "Check TILTYARD_ARTIFACTS, and your rights there."),
        ("Disk", lambda: storage.disk(downloads), "Check HF_HOME, TILTYARD_HOME and TILTYARD_ARTIFACTS."),
        ("Cluster", remote_checks.cluster, "Run on a node of a cluster that is up, or unset RAY_ADDRESS."),
    ):
        yield name, run_check(check, advice)
    advice = "Check TILTYARD_URL and TILTYARD_KEY. `tiltyard run` needs neither."
    yield "Service", run_check(remote_checks.service, advice, "warning")


def _checks_with_settings(config: Path | None, downloads: Counter[Path]) -> Iterator[tuple[str, Finding]]:
    try:
        from tiltyard.settings.operator import read_settings

        settings = read_settings(config)
    except Exception as error:
        yield "Settings", failure(error, "The hardware and the scorers are checked once that is fixed.")
        return
    yield "Settings", ok(f"Valid. Given: {', '.join(sorted(settings.model_fields_set)) or 'none'}.")
    try:
        from tiltyard.api.doctor.compute import compute_findings

        yield from compute_findings(settings)
    except Exception as error:
        yield "Hardware", failure(error, "Install torch and Ray again, in builds that suit this machine.")
    try:
        from tiltyard.api.doctor.scorers import ScorerChecks

        scorers = ScorerChecks(settings, downloads)
        yield "Reward", scorers.reward()
        yield "Judge", scorers.scorer("judge")
        yield "Safety", scorers.scorer("safety")
    except Exception as error:
        yield "Scorers", failure(error, REINSTALL)


def _redact(text: str) -> str:
    """The text without secrets, which a library's error may quote. People paste this report into chats."""
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name) and len(secret := value.strip()) >= _MIN_SECRET_LENGTH:
            text = text.replace(secret, f"[{name}]").replace(repr(secret)[1:-1], f"[{name}]")
    return _PASSWORD_IN_URL.sub("...@", text)
