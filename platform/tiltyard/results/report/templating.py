"""The templates of the report and the pages. Everything that is put into one is escaped."""

import json
import re
from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from tiltyard.progress import iso_time
from tiltyard.results.wording import (
    arena_wording,
    load_wording,
    record_wording,
    spending_wording,
    tune_wording,
)


def _with_code(text: str) -> Markup:
    # Given Markup, `re.sub` would join the pieces as Markup does, and escape the tags.
    return Markup(re.sub(r"`(.+?)`", r"<code>\1</code>", str(escape(text))))


@cache
def templates(*packages: str) -> Environment:
    """The report's templates, and those of these packages."""
    loader = ChoiceLoader([PackageLoader(package) for package in ("tiltyard.results.report", *packages)])
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.globals.update(
        words=arena_wording,
        load_words=load_wording,
        record_words=record_wording,
        spending_words=spending_wording,
        tune_words=tune_wording,
    )
    environment.filters.update(
        figure=record_wording.figure,
        percent=arena_wording.percent,
        scorer=str,
        json=lambda model: json.dumps(model.model_dump(mode="json"), indent=2, ensure_ascii=False),
        minute=lambda moment: iso_time(moment)[:16].replace("T", " "),
        with_code=_with_code,
    )
    return environment
