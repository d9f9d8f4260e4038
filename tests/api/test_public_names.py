import pkgutil
import re

import tiltyard
from support.commands import ROOT


def test_no_public_name_is_a_modules_which_would_replace_it_when_imported():
    assert not set(tiltyard.__all__) & {module.name for module in pkgutil.iter_modules(tiltyard.__path__)}


def test_the_manual_names_every_public_function():
    named = set(re.findall(r"`(\w+)\(", (ROOT / "docs/python.md").read_text()))
    assert named == {name for name in tiltyard.__all__ if name.islower()}
