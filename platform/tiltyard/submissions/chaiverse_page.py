"""A submission's page on Chaiverse, saved as text: a title, a line for each field, then perhaps the log."""

import ast
import difflib
import io
import json
import re
from contextlib import suppress
from typing import Any

from tiltyard.errors import InputError
from tiltyard.files.records import parse_json
from tiltyard.progress import log_info
from tiltyard.schema.hints import displayed, snake_case, suggest
from tiltyard.submissions.kinds import KINDS

_FIELD = re.compile(r"\s*(\w+):(?:\s(.*))?$")
_OF_EVERY_PAGE = ("submission_id", "developer_uid")
_NEEDED = ("model_repo", "generation_params", "formatter")
_ALSO_IN_PARAMS = ("best_of", "max_input_tokens", "max_output_tokens")
_READ = (*(name for kind in KINDS for name in kind.model_fields), *_ALSO_IN_PARAMS, "reward_model")
_LONGEST_MAPPING = 100_000


def is_page(text: str) -> bool:
    return all(re.search(rf"(?im)^[^\S\n]*{name}:", text) for name in _OF_EVERY_PAGE)


def parse_page(text: str, source: str) -> dict[str, Any]:
    """The fields of a submission. The page's other fields are results, which are measured anew."""
    found: dict[str, Any] = {}
    for where, name, written in _header(text, source):
        if name in _READ:
            value = _mapping(written, f"{where}: {name}") if written.startswith("{") else written
            if found.setdefault(name, value) != value:
                raise InputError(f"{where}: {name} is given twice. Remove one.")
        elif difflib.get_close_matches(name, _READ, cutoff=0.9):
            raise InputError(f"{where}: unknown field {name}. {suggest(name, _READ)}")
    for name in _NEEDED:
        if not found.get(name):
            raise InputError(
                f"{source}: this Chaiverse page has no {name} above its log. "
                "Save the whole page of a single model, with each field on one line."
            )
    _merge_params(found, source)
    if (reward := found.pop("reward_model", "default")) != "default":
        found.setdefault("reward_repo", reward)
    return {name: value for name, value in found.items() if value not in ("", "None")}


def _header(text: str, source: str) -> list[tuple[str, str, str]]:
    """The first run of fields that holds the page's id. A log may quote those of other submissions."""
    fields: list[tuple[str, str, str]] = []
    has_id = False
    for number, line in enumerate(text.split("\n"), 1):
        if field := _FIELD.match(line):
            name = snake_case(field[1])
            fields.append((f"{source}, line {number}", name, (field[2] or "").strip()))
            has_id = has_id or name in _OF_EVERY_PAGE
        elif line.strip():
            if has_id:
                break
            fields.clear()
    return fields


def _mapping(written: str, what: str) -> Any:
    """A dict as Python prints it, so '\\n' is a newline, which in YAML it is not."""
    if len(written) <= _LONGEST_MAPPING:
        with suppress(SyntaxError, ValueError, TypeError, OverflowError, MemoryError, RecursionError):
            # Through JSON, so that only what a submission file can hold comes out.
            return parse_json(io.StringIO(json.dumps(ast.literal_eval(written))), what)
    raise InputError(f"{what} cannot be read. It must be whole and on one line, as Chaiverse shows it.")


def _merge_params(found: dict[str, Any], source: str) -> None:
    if not isinstance(params := found["generation_params"], dict):
        raise InputError(f"{source}: generation_params is {displayed(params)}; it must be a mapping.")
    for name in _ALSO_IN_PARAMS:
        if (above := found.pop(name, None)) and params.setdefault(name, above) != above:
            raise InputError(
                f"{source}: {name} is {displayed(above)} on its own line, but {displayed(params[name])} in "
                "generation_params. Remove one."
            )
    if params.pop("reward_max_token_input", None):
        log_info(f"{source}: reward_max_token_input is not read. Here it is the setting reward_max_tokens.")
