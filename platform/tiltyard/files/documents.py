"""One value in YAML or JSON: a submission, settings, or the body of a request."""

import io
import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from tiltyard.errors import InputError
from tiltyard.files.records import JSON_SUFFIXES, MAX_LEVELS, TOO_DEEP, NotJson, has_more_items, parse_json
from tiltyard.files.text import paste_problem, read_text
from tiltyard.schema.hints import shortened

# Both limits count every alias written out. PyYAML takes a second or two to reach either.
MAX_YAML_VALUES = 10_000
MAX_YAML_CHARACTERS = 1_000_000

_TAG = "tag:yaml.org,2002:"


def read_document(path: Path) -> Any:
    return parse_document(read_text(path), path)


def parse_document(text: str, path: Path) -> Any:
    try:
        return parse_json(io.StringIO(text), str(path))
    except NotJson:
        if path.suffix.lower() in JSON_SUFFIXES:
            raise
    return parse_yaml(text, path)


def parse_body(content: bytes, where: str, max_items: int | None = None) -> Any:
    """A request's JSON. Its items are counted before they are built, as `{}`s take 25 times their bytes."""
    try:
        text = content.decode()
    except UnicodeDecodeError:
        raise InputError(f"{where}: this is not UTF-8 text. Send it as UTF-8.") from None
    if max_items and has_more_items(text, max_items):
        raise InputError(f"{where}: its lists and mappings may have at most {max_items:,} items in all.")
    return parse_json(io.StringIO(text), where, keep_numbers=True)


def parse_yaml(text: str, path: Path | str, max_values: int = MAX_YAML_VALUES) -> Any:
    # PyYAML's own message quotes the line, which may hold a token.
    try:
        if len(text) > MAX_YAML_CHARACTERS:
            raise _too_large(max_values)
        _check_size(text, max_values)
        return yaml.load(text, _TextLoader)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: this is not valid YAML: {_explain(error, text)}.") from None
    except yaml.YAMLError:
        raise InputError(f"{path}: this is not valid YAML: it holds a control character.") from None
    except (ValueError, OverflowError):
        raise InputError(f"{path}: this is not valid YAML: an escape or a version is out of range.") from None


def _check_size(text: str, max_values: int) -> None:
    """Refuses oversized YAML before it is built: nine lines of aliases can stand for a billion values."""
    values = characters = 0
    anchored: dict[str | None, tuple[int, int, int]] = {}  # Each anchor's values, characters and depth.
    unclosed: list[tuple[str | None, int, int]] = []  # Each open collection's anchor and starting counts.
    levels = [0]  # The depth found so far below the top, and below each open collection.
    for event in yaml.parse(text, _TextLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, values, characters))
            levels.append(0)
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, values_before, characters_before), depth = unclosed.pop(), levels.pop() + 1
            anchored[anchor] = (values - values_before, characters - characters_before, depth)
            levels[-1] = max(levels[-1], depth)
        elif isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = (1, len(event.value), 0)
            values, characters = values + 1, characters + len(event.value)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                raise InputError("an alias (*) must come after the end of its anchor (&). Quote other text.")
            more_values, more_characters, depth = anchored[event.anchor]
            values, characters = values + more_values, characters + more_characters
            levels[-1] = max(levels[-1], depth)
        if len(unclosed) + levels[-1] > MAX_LEVELS:
            raise InputError(TOO_DEEP)
        if values > max_values or characters > MAX_YAML_CHARACTERS:
            raise _too_large(max_values)


def _too_large(max_values: int) -> InputError:
    return InputError(
        f"this is too large; YAML may hold {max_values:,} values and {MAX_YAML_CHARACTERS:,} characters, "
        "with every alias written out."
    )


def _explain(error: yaml.MarkedYAMLError, text: str) -> str:
    if "'\\t'" in str(error.problem):
        return "indent with spaces, not tabs"
    if cause := paste_problem(text):
        return cause
    if "mapping values are not allowed" in str(error.problem):
        if re.match(r"\s*\w[^:\n]*\n", text):
            return "its first line is not a field; put # before a title"
        return "a colon is out of place; check the indentation, and put text that holds one in quotes"
    if "another document" in str(error.problem):
        return "a second document starts here, and a file holds one"
    return str(error.problem)


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the field's type to convert, so `007` and `no` stay what was typed."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }
    yaml_constructors: ClassVar[dict[Any, Any]] = {
        None: yaml.SafeLoader.construct_undefined,
        **{_TAG + kind: yaml.SafeLoader.yaml_constructors[_TAG + kind] for kind in ("null", "seq", "map")},
        **{_TAG + kind: yaml.SafeLoader.construct_yaml_str for kind in ("str", "int", "float", "bool")},
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Refuses a repeated key. This runs before merges, whose fields may be overridden."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"{shortened(key.value)} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return node


def to_yaml(document: Any) -> str:
    """The document as YAML, with newlines as escapes. PyYAML would fold them into blank lines."""
    return yaml.dump(document, Dumper=_EscapingDumper, sort_keys=False, allow_unicode=True, width=1000)


class _EscapingDumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar(f"{_TAG}str", data, None if data.isprintable() else '"')


_EscapingDumper.add_representer(str, _EscapingDumper.represent_str)
