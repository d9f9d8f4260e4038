import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from support.tunes import endpoint, failed, judged, queued, variants
from tiltyard.cli.tables import print_summary
from tiltyard.results import markdown
from tiltyard.results.records import records
from tiltyard.results.run_files import write_results
from tiltyard.results.run_spending import RunSpending
from tiltyard.results.wording import spending_wording
from tiltyard.store.lineup import Lineup
from tiltyard.store.spending import Usage

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])
HOSTILE = "@team | <img src=x> **b** [a](https://example.invalid) ``` #12 :x: $x$ www.example.invalid \\"
PIECES = [*'`|\\*_~<>[]()!#@&;:$"-. \n', "a", "1", "www.a", "https://a", "&amp;", "\u2028"]


def outside_code(document):
    """The text in which GitHub would look for mentions, references, emoji and URLs."""
    inline = [child for token in GITHUB.parse(document) for child in token.children or ()]
    return "".join(child.content if child.type == "text" else " " for child in inline)


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=20).map("".join))
@example(HOSTILE)
def test_any_text_stays_text_in_one_cell(text):
    for escape in (markdown.prose, markdown.code):
        document = markdown.table(["A", "B"], [[escape(text), "end"]])
        _, _, cell, end = [token for token in GITHUB.parse(document) if token.type == "inline"]
        assert end.content == "end" and {child.type for child in cell.children} <= {"text", "code_inline"}
        assert not re.search(r"[@#$<]|://|www\.\w|:\w+:", outside_code(document))
        shown = "".join(child.content for child in cell.children)
        assert re.sub(r"[\s`]", "", shown) == re.sub(r"[\s`]", "", text)


def test_the_summary_leads_with_the_decision_and_quotes_neither_markup_nor_chats(store, tmp_path):
    names = ("Production", "Week 12", HOSTILE)
    models = [variants(endpoint(f"m{n}", model_name=name))[0] for n, name in enumerate(names)]
    ids = queued(store, Lineup.of(models, 0), conversations=20)
    judged(store, ids[1], 0.6)
    failed(store, ids[2], f"{HOSTILE}\n# It answered HTTP 400: bad input, Question 7")
    write_results(store, ids, tmp_path)
    summary = (tmp_path / "summary.md").read_text()
    assert summary.startswith('## Stay with "Production" for now')
    assert "| Win rate | **open** | 60.0%" in summary and "To settle win rate" in summary
    page = GITHUB.render(summary)
    assert (page.count("<h"), page.count("<td>"), page.count("<a"), page.count("<img")) == (3, 24, 0, 0)
    assert "@" not in outside_code(summary) and "HTTP 400" in summary
    assert "Question" not in summary and "private reply" not in summary


def test_a_run_without_a_baseline_has_a_summary_with_its_error(store, tmp_path):
    ids = queued(store, Lineup.of(variants(endpoint("new"))), conversations=2)
    failed(store, ids[0], "It is down.")
    write_results(store, ids, tmp_path)
    summary = (tmp_path / "summary.md").read_text()
    assert "no verdict" in summary and "--baseline" in summary and "`new_v1` failed: It is down." in summary


@pytest.mark.parametrize(("price", "cost"), [(5, "is 4.00."), (None, "is at least 3.50.")])
def test_what_was_spent_is_summed_over_the_run_and_priced_where_it_can_be(store, capsys, price, cost):
    judge = {"judge_url": "http://127.0.0.1:1/v1", "judge_model": "judge", "judge_budget": 1000}
    prices = {"judge_input_price": 1, "judge_output_price": 10}
    documents = [{"endpoint": endpoint("m")["endpoint"] | {"cost_per_1000_replies": p}} for p in (5, price)]
    ids = queued(store, Lineup.of([variants(d)[0] for d in documents], 0), 2, **judge, **prices)
    for one in ids:
        store.spending.add(one, "judge", Usage(300, 500_000, 50_000))
        store.spending.add(one, "safety", Usage(50, 500_000, 0))
        store.spending.add(one, "replies", Usage(100))
    print_summary(records(store, [store.get(one) for one in ids]))
    spent = "Spent: 700 judge calls (the budget is 1,000), 200 calls for replies, 2,100,000 tokens."
    assert f"{spent} At your prices that {cost}" in capsys.readouterr().out


def test_gpu_time_is_priced_by_the_hour(store):
    (one,) = queued(store, Lineup.of(variants({"model_repo": "org/model"})), 2, gpu_price=2)
    (record,) = records(store, [store.get(one)])
    spending = RunSpending.of([record.model_copy(update={"gpu_seconds": 4500})] * 2)
    assert (
        spending_wording.sentence(spending) == "Spent: 2 h 30 min of GPU time. At your prices that is 5.00."
    )
