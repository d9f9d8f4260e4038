import json
import re
from html.parser import HTMLParser

import pytest

import tiltyard
from support.arena import answered, chats, scorers_at
from support.chats import chat, words
from support.commands import ROOT
from support.history import add, finished
from support.servers import openai, prefers
from tiltyard.quantization.quality import Quality
from tiltyard.results.records import model_size
from tiltyard.results.run_files import write_results
from tiltyard.store.store import Store

MARKUP = "<script>alert(1)</script></td><img src=//example.invalid> $x^$ {{ 7*7 }}"
QUALITY = (
    Quality(
        kl_divergence=0.0191,
        kl_standard_error=None,
        top1_agreement=0.934,
        perplexity=21.5,
        original_perplexity=20.9,
        tokens=1024,
        conversations=8,
        activations_rounded=True,
    )
    .judged(0.1)
    .model_dump()
)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.references, self.text = [], [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.references += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def life(store, home, tiny_model, tiny_reward):
    """Stores a submission that has been swept and torn down, and returns its id."""
    return lambda **fields: finished(store, home, tiny_model, tiny_reward, **fields)


@pytest.fixture(scope="module")
def run(tmp_path_factory, tiny_model, tiny_reward):
    """The folder of a run of two submissions. The first has a quality gate, and markup in its texts."""
    home, out = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("out")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILTYARD_HOME", str(home))
        patch.setenv("TILTYARD_CACHE", str(home / "cache"))
        store, marked = Store(home), {"model_name": MARKUP, "reply": MARKUP, "quality": QUALITY}
        with store.arena.kept_open():
            ids = [finished(store, home, tiny_model, tiny_reward, **fields) for fields in (marked, {})]
            write_results(store, ids, out)
    return out


def test_the_record_has_the_figures_that_follow_from_the_timings(run):
    _, record = json.loads((run / "records.json").read_text())
    assert [(row["batch_size"], row["throughput"]) for row in record["latencies"]] == [
        (1, 1),
        (5, pytest.approx(5 / 3)),
    ]
    assert (record["throughput_at_limit"], record["throughput_3p7s"]) == (1.5, None)
    traffic = record["traffic"]
    assert (traffic["inputs_cut_share"], traffic["replies_empty_share"]) == (3 / 7, 1 / 7)
    senders = [
        json.loads(line)["submission_id"] for line in (run / "requests.jsonl").read_text().splitlines()
    ]
    assert senders.count(record["submission_id"]) == traffic["replies"] == 7


def test_what_was_not_measured_is_null_and_every_field_is_in_the_manual(store, tmp_path):
    (record,) = [
        record.model_dump(mode="json") for record in write_results(store, [add(store)], tmp_path).records
    ]
    unknown = (
        "latencies",
        "throughput_3p7s",
        "gpu_counts",
        "stress_check",
        "traffic",
        "win_ratio",
        "rating",
        "family_friendly_score",
        "family_friendly_standard_error",
        "model_num_parameters",
    )
    assert [record[field] for field in unknown] == [None] * len(unknown)
    manual = (ROOT / "docs" / "measurements.md").read_text().partition("## The record")[2]
    first_cells = " ".join(re.findall(r"^\|(.*?)\|", manual, re.MULTILINE))
    assert sorted(re.findall(r"`(\w+)`", first_cells)) == sorted(record)


def test_the_report_needs_nothing_from_outside_and_shows_users_text_as_text(run):
    page = Page(run / "report.html")
    assert not {"script", "img", "link"} & set(page.tags)
    assert all(reference.startswith("#") for reference in page.references)
    assert MARKUP in page.text
    assert page.tags.count("svg") == 1 + 2 * 4
    assert "like for like" not in page.text


def test_the_report_warns_before_unlike_results_are_compared(store, life, tmp_path):
    write_results(store, [life(), life(generation_params={"best_of": 2})], tmp_path)
    assert "not like for like" in Page(tmp_path / "report.html").text


@pytest.mark.parametrize(
    ("parameters", "size"), [(24_096_691_200, "24B"), (134_515_008, "135M"), (999_885_952, "1B")]
)
def test_a_models_size_reads_as_on_chaiverse(parameters, size):
    assert model_size(parameters) == size


def test_the_report_shows_the_verdict_and_its_evidence_with_every_text_as_text(store, tmp_path, monkeypatch):
    conversations = [chat.model_copy(update={"tags": (*chat.tags, "<img>")}) for chat in chats(12)]
    old = answered(store, "old", lambda n: "good" if n % 2 else "plain", conversations)
    new = answered(store, "new", lambda n: f"rude {MARKUP}" if n % 2 else "good", conversations)
    with openai(lambda body: prefers("good")(body).replace("It says", "<img> It says")) as endpoint:
        for name, value in scorers_at(endpoint.url).items():
            monkeypatch.setenv(name, value)
        (verdict,) = tiltyard.judge([old, new], out=tmp_path)
    page = Page(tmp_path / "report.html")
    assert not {"script", "img", "link"} & set(page.tags)
    text = " ".join(page.text.split())
    shown = [
        "Stay with old_v1",
        "Leaderboard",
        "even6 100.0%",
        "odd6 0.0%",
        "with the loser as A: <img> It says good.",
    ]
    assert [words for words in [*shown, f"rude {MARKUP}Tone."] if words not in text] == []

    assert json.loads((tmp_path / "verdicts.json").read_text()) == [verdict]
    assert [(row["battles"], row["wins"]) for row in tiltyard.rate(tmp_path / "battles.jsonl")] == [
        (12, 6)
    ] * 2
    replies = [json.loads(line) for line in (tmp_path / "replies.jsonl").read_text().splitlines()]
    assert sorted(row["conversation"] for row in replies if not row["fit"]) == [2, 4, 6, 8, 10, 12]


def test_the_gates_figures_are_in_the_record_and_the_report(run):
    record, _ = json.loads((run / "records.json").read_text())
    assert (record["quality"], list(record["artifact"])) == (QUALITY, ["key", "size_bytes", "reused"])
    text = Page(run / "report.html").text
    assert "passed: KL 0.0191, top-1 93.4% (n=1,024)" in text and "activations were rounded" in text


def test_the_report_and_show_say_what_steps_would_save_on_long_chats(life, store, cli, tmp_path):
    long = chat(*[("Ann" if turn % 2 else "user", words(f"t{turn}w", 3)) for turn in range(60)])
    ids = [life(chats=[long], generation_params={"max_input_tokens": 300}), life()]
    write_results(store, ids, tmp_path)
    report, advice = Page(tmp_path / "report.html").text, "With truncation_step: 0.3 in the formatter"
    assert (report.count(advice), report.count("A replica takes 16 requests at once.")) == (1, 2)
    assert [advice in " ".join(cli("show", one)[1].split()) for one in ids] == [True, False]
