"""Rules of the package's layout that import-linter cannot check."""

import ast
import pkgutil
import re
import sys
import tomllib
from collections import defaultdict

from support.commands import ROOT
from tiltyard.lifecycle import pipeline

PACKAGE = ROOT / "platform/tiltyard"


def test_no_dependency_of_a_light_package_brings_ray_or_torch_along(python):
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    (light,) = [contract for contract in contracts if contract["type"] == "forbidden"]
    modules = [
        f"{package}.{module.name}"
        for package in light["source_modules"]
        for module in pkgutil.iter_modules([str(ROOT / "platform" / package.replace(".", "/"))])
    ]
    script = f"import sys, {', '.join(modules)}; print(*{set(light['forbidden_modules'])} & set(sys.modules))"
    assert "tiltyard.store.store" in modules
    assert python("-c", script).finish().stdout.split() == []


def test_no_source_root_shadows_a_standard_module():
    scripts = {path.stem for folder in ("jobs", "serve_apps") for path in (ROOT / folder).glob("*.py")}
    assert not scripts & sys.stdlib_module_names
    assert not (ROOT / "platform/__init__.py").exists()


def test_no_public_type_name_is_defined_twice():
    files_by_name = defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        for name in re.findall(r"(?m)^(?:class (?=[A-Z])|(?=\w+ = ))([A-Z]+[a-z]\w*)", path.read_text()):
            files_by_name[name].append(str(path.relative_to(PACKAGE)))
    assert "Record" in files_by_name
    assert {name: files for name, files in files_by_name.items() if len(files) > 1} == {}


def test_the_driver_names_no_stage():
    nodes = list(ast.walk(ast.parse((PACKAGE / "lifecycle/driver.py").read_text())))
    words = {getattr(node, "id", None) or getattr(node, "value", None) for node in nodes}
    words.discard("teardown")  # Also the name of a request, which the driver makes for old submissions.
    assert "next_step" in words
    assert not words & {name for stage in pipeline.PIPELINE for name in (stage.name, stage.name.upper())}
