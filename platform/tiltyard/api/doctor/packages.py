"""Whether the installed Python and packages are those that Tiltyard's own metadata asks for."""

import platform
import shlex
import sys
from importlib.metadata import PackageNotFoundError, metadata, requires, version

from tiltyard.api.doctor.findings import Finding, ok


def python() -> Finding:
    from packaging.specifiers import SpecifierSet

    wanted = SpecifierSet(metadata("tiltyard")["Requires-Python"])
    found = f"Python {platform.python_version()} on {platform.system()}, with Tiltyard {version('tiltyard')}."
    if not wanted.contains(platform.python_version(), prereleases=True):
        return Finding("missing", found, f"Install Tiltyard in a Python that is {wanted}.")
    if platform.system() != "Linux":
        return Finding("warning", found, "Run models on Linux, the only system that is tested.")
    return ok(found)


def packages() -> Finding:
    wanted = _requirements("")
    if unmet := {need: found for need, (found, is_met) in wanted.items() if not is_met}:
        lacks = "; ".join(f"{need} is needed, and {found or 'none'} is here" for need, found in unmet.items())
        return Finding("missing", f"{lacks}.", f"Run `{_pip(*unmet)}`.")
    pinned = ", ".join(need for need in wanted if "==" in need)
    return ok(f"All {len(wanted)} are at versions that it takes, among them {pinned}.")


def vllm(has_gpu: bool) -> Finding:
    ((need, (found, is_met)),) = [
        item for item in _requirements("vllm").items() if item[0].startswith("vllm")
    ]
    if found and not is_met:
        return Finding(
            "warning", f"vLLM is {found}, but Tiltyard is made for {need}.", f"Run `{_pip(need)}`."
        )
    if found:
        return ok(f"vLLM {found} is installed.")
    if has_gpu:
        advice = f"Run `{_pip(need)}`, which is the extra [vllm]."
        return Finding("warning", "It is not installed, so requests on the GPU are not batched.", advice)
    return ok("It is not installed, and would need a GPU.")


def _requirements(extra: str) -> dict[str, tuple[str | None, bool]]:
    """Each requirement, with the version that is installed and whether that meets it."""
    from packaging.requirements import Requirement

    found: dict[str, tuple[str | None, bool]] = {}
    for need in map(Requirement, requires("tiltyard") or ()):
        if need.marker is None or need.marker.evaluate({"extra": extra}):
            need.marker = None
            try:
                installed = version(need.name)
                found[str(need)] = installed, need.specifier.contains(installed, prereleases=True)
            except PackageNotFoundError:
                found[str(need)] = None, False
    return found


def _pip(*needs: str) -> str:
    return shlex.join([sys.executable, "-m", "pip", "install", *needs])
