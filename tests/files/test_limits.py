import io
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiltyard import InputError
from tiltyard.files.documents import parse_body, parse_yaml
from tiltyard.files.records import has_more_items, parse_records
from tiltyard.files.tables import read_rows
from tiltyard.schema.hints import suggest


def chain(link, count):
    """Each line is made of aliases of the one before."""
    return "a0: &a0 {k: v}\n" + "".join(
        f"a{n}: &a{n} {link.replace('*', f'*a{n - 1}')}\n" for n in range(1, count)
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        pytest.param(chain("[*, *, *, *, *, *, *, *, *, *]", 10), "10,000 values", id="billion-laughs"),
        pytest.param(chain("{<<: [*, *]}", 40), "10,000 values", id="merges"),
        pytest.param(f"a: &a {'x' * 10_000}\nb: [{'*a, ' * 100}]", "1,000,000 characters", id="long-text"),
        pytest.param("#" * 1_000_001, "1,000,000 characters", id="long-file"),
        pytest.param(chain("[*]", 102), "100 levels", id="deep-by-aliases"),
        pytest.param("- " * 100_000, "100 levels", id="deep"),
        pytest.param("a: &a [*a]", "after the end of its anchor", id="recursive"),
        pytest.param("a: &a {<<: *a}", "after the end of its anchor", id="recursive-merge"),
        pytest.param('a: "\\UFFFFFFFF"', "out of range", id="escape"),
    ],
)
def test_yaml_that_would_take_all_memory_or_the_stack_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        parse_yaml(text, "s.yaml")


def test_ordinary_aliases_work_and_a_huge_number_stays_text():
    text = f"a: &a {{x: 1, y: 2}}\nb: &b {{<<: *a, y: 3}}\nc: {{<<: *b}}\nd: !!int 0x{'f' * 5000}"
    found = parse_yaml(text, "s.yaml")
    assert (found["b"], found["c"], len(found["d"])) == ({"x": "1", "y": "3"}, {"x": "1", "y": "3"}, 5002)


@pytest.mark.parametrize("parse", [parse_yaml, lambda text, where: parse_body(text.encode(), where)])
def test_the_limit_on_nesting_is_exact(parse):
    deepest = "[" * 100 + "], [" + "]" * 100
    assert parse(deepest, "It") == json.loads(deepest)
    with pytest.raises(InputError, match="It: this is nested too deeply; the most is 100 levels"):
        parse(f"[{deepest}]", "It")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        pytest.param(b'{"a":' * 200_000, "100 levels", id="deep"),
        pytest.param(b"[" + b"9" * 1_000_000 + b"]", "a number that is too long", id="number"),
        pytest.param(b'{"\\ud800": 1, "\\ud800": 2}', "ud800 is given twice", id="half-a-character"),
        pytest.param(b"{} {}", "there is more after the first value", id="two"),
        pytest.param(b"", "it is empty", id="empty"),
    ],
)
def test_a_bad_body_is_refused(body, words):
    with pytest.raises(InputError, match=words):
        parse_body(body, "The request")


def items_in(value):
    parts = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
    return len(parts) + sum(map(items_in, parts))


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


TEXTS = st.text('\\",:[]{} a')
VALUES = st.recursive(
    TEXTS | st.integers(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXTS, inner, max_size=4),
)


@given(VALUES, st.sampled_from([None, 2]))
def test_items_are_counted_exactly_whatever_the_strings_hold(value, indent):
    text, count = json.dumps([value], indent=indent), items_in([value])
    assert (has_more_items(text, count - 1), has_more_items(text, count)) == (True, False)


@pytest.mark.parametrize("item", ["{}", "[[]]", '"ab"', "1.5", "[" * 50 + "]" * 50])
def test_a_body_of_too_many_items_is_refused_before_they_are_built(item):
    body = f"[{','.join([item] * (2**19 // len(item)))}]".encode()

    def refuse():
        with pytest.raises(InputError, match="at most 10,000 items in all"):
            parse_body(body, "The request", 10_000)

    assert peak_bytes(refuse) < 4 * len(body)


def test_a_huge_name_is_not_searched_for_a_misspelling():
    name = "memory" * 100_000
    assert suggest("memroy", ["prompt", "Memory"]) == "Did you mean Memory?"
    assert peak_bytes(lambda: suggest(name, ["memory"])) < len(name)


@pytest.mark.parametrize("layout", ["lines", "list", "csv"])
def test_a_large_file_is_never_in_memory_whole(tmp_path, layout):
    row = json.dumps({"text": "word " * 2000}) if layout != "csv" else "word " * 2000
    start, between, end = {"lines": ("", "\n", ""), "list": ("[", ",", "]"), "csv": ("text\n", "\n", "")}[
        layout
    ]
    size = (tmp_path / "rows").write_text(start + between.join([row] * 1000) + end)
    tracemalloc.start()
    try:
        count = sum(1 for _ in read_rows(tmp_path / "rows", [("text",)]))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 1000
    assert peak < size / 3


def test_a_mistake_far_into_a_file_has_its_own_line_and_column():
    item = json.dumps({"text": "x" * 1000})
    with pytest.raises(InputError, match=r"line 601: .*\(column 6\)"):
        list(parse_records(io.StringIO(f"{item}\n" * 600 + '{"a" 1}\n'), "It"))
    with pytest.raises(InputError, match=rf"line 1: .*\(column {600 * len(item) + 607}\)"):
        list(parse_records(io.StringIO("[" + f"{item}," * 600 + '{"a" 1}]'), "It"))
