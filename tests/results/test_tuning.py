import html
import json
import re

import pytest
import yaml

from support.tunes import COMMIT, endpoint, failed, judged, queued, queued_tune, raced, variants
from tiltyard.cli.tables import print_summary
from tiltyard.cli.tune_tables import print_tune
from tiltyard.results.report import plots
from tiltyard.results.run_files import write_results
from tiltyard.settings.operator import Settings
from tiltyard.store.lineup import Lineup
from tiltyard.store.spending import Usage
from tiltyard.submissions.reading import read_submission

SCORES = [[1, 0] * 20, [1, 1, 1, 0] * 10, [0] * 10]


@pytest.fixture(autouse=True)
def without_timelines(monkeypatch):
    """Drawing them would take most of these tests' time."""
    monkeypatch.setattr(plots, "timeline", lambda _: None)


def text_of(out):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", (out / "report.html").read_text())).split())


def one_model(store, out, document, **grid):
    """The results of a tune whose second variant wins."""
    group = variants(document, **grid or {"temperature": [0.5, 0.8, 1.1]})
    ids = queued_tune(store, group)
    raced(store, ids[1], 1, [[]] * len(group))
    return write_results(store, ids, out)


def test_each_variant_has_its_own_figures_and_the_verdict_has_the_held_out_ones(store, tmp_path):
    ids = queued_tune(store, variants(endpoint("new"), temperature=[0.5, 0.8, 1.1]), conversations=400)
    raced(store, ids[1], 1, SCORES, [30, 40, 50])
    judged(store, ids[1], 0.65)
    tune = write_results(store, ids, tmp_path).tune
    assert [(v.name, v.outcome, v.win_rate, v.battles, v.tokens) for v in tune.variants] == [
        ("temperature=0.5", "lasted", 0.5, 40, 30),
        ("temperature=0.8", "won", 0.75, 40, 40),
        ("temperature=1.1", "dropped", 0, 10, 50),
    ]
    assert (tune.variants[1].low, tune.variants[1].high) == pytest.approx((0.60, 0.86), abs=0.02)  # Wilson's.
    assert (tune.winner_id, tune.verdict.verdict) == (ids[1], "ship")
    assert tune.verdict.lines["win_rate"].candidate == pytest.approx(0.65, abs=0.005)
    written = json.loads((tmp_path / "tune.json").read_text())
    assert written["winner"] == yaml.safe_load((tmp_path / "winner.yaml").read_text())
    assert written["winner"]["generation_params"]["temperature"] == 0.8
    report, summary = text_of(tmp_path), (tmp_path / "summary.md").read_text()
    assert report.index("65.0%") < report.index("flatter the winner") < report.index("75.0%")
    assert "Tokens sampled for each reply" in report and "1.1 -80.0" in report
    assert "`temperature=0.8`" in summary and "65.0%" in summary and "75.0%" not in summary


@pytest.mark.parametrize(
    ("finalists", "best"),
    [
        ([(0.9, False), (0.52, True), (0.7, True)], 2),
        ([(0.9, False), (0.52, True)], 1),
        ([(0.7, True), (0.8, True)], 1),
    ],
    ids=["ship before undecided", "undecided before hold", "then the win rate"],
)
def test_the_winner_is_the_finalist_with_the_best_verdict(store, tmp_path, finalists, best):
    baseline, *ids = queued_tune(
        store, *(variants(endpoint(f"m{n}")) for n in range(len(finalists))), conversations=400
    )
    for one, (share_won, fit) in zip(ids, finalists, strict=True):
        raced(store, one, 0, [[]])
        judged(store, one, share_won, fit)
    tune = write_results(store, [baseline, *ids], tmp_path).tune
    assert (tune.winner_id, tune.verdict.candidate) == (ids[best], ids[best])
    assert tune.winner["endpoint"]["model"] == f"m{best}"
    assert [(v.name, v.outcome, v.win_rate, v.battles) for v in tune.variants] == [
        (one, "won", None, 0) for one in ids
    ]


def test_a_tune_in_which_no_race_ended_removes_last_weeks_winner(store, tmp_path, capsys):
    one_model(store, tmp_path, endpoint("new"))
    ids = queued_tune(store, variants(endpoint("new"), temperature=[0.5, 0.8]))
    failed(store, ids[1], "The endpoint is down.")
    tune = write_results(store, ids, tmp_path).tune
    assert (tune.winner, tune.winner_id, tune.verdict) == (None, None, None)
    assert [variant.outcome for variant in tune.variants] == [None, None]
    assert not (tmp_path / "winner.yaml").exists()
    print_tune(tune)
    assert "There is no winner" in capsys.readouterr().out


def test_a_winner_that_failed_after_its_race_is_written_with_its_hold(store, tmp_path):
    ids = queued_tune(store, variants(endpoint("new"), temperature=[0.5, 0.8, 1.1]))
    raced(store, ids[1], 1, SCORES)
    failed(store, ids[1], "It missed its stress check.")
    write_results(store, ids, tmp_path)
    text = (tmp_path / "winner.yaml").read_text()
    assert text.startswith("# Verdict: hold.") and "its win rate is not known" in text


def test_a_run_of_the_winner_into_the_same_folder_keeps_the_file(store, tmp_path):
    one_model(store, tmp_path, endpoint("new"))
    ids = queued(store, Lineup.of([read_submission(tmp_path / "winner.yaml", Settings())]))
    assert write_results(store, ids, tmp_path).tune is None
    assert (tmp_path / "winner.yaml").exists()


def test_some_of_a_tunes_models_do_not_choose_its_winner_again(store, tmp_path):
    ids = queued_tune(store, variants(endpoint("a")), variants(endpoint("b")))
    raced(store, ids[1], 0, [[]])
    assert write_results(store, ids[:2], tmp_path).tune is None


@pytest.mark.parametrize(("safety", "calls"), [({}, 137), ({"safety_model": "org/guard"}, 100)])
def test_safety_checks_are_judge_calls_only_if_the_judge_makes_them(store, tmp_path, safety, calls):
    judge = {"judge_url": "http://127.0.0.1:1/v1", "judge_model": "judge"}
    ids = queued_tune(store, variants(endpoint("a")), variants(endpoint("b")), **judge, **safety)
    for one, purpose, count in [(1, "judge", 60), (2, "judge", 40), (2, "safety", 37), (0, "replies", 500)]:
        store.spending.add(ids[one], purpose, Usage(count))
    assert write_results(store, ids, tmp_path).tune.judge_calls == calls


ALL_SAMPLING = {"top_p": 1, "min_p": 0, "top_k": 40, "presence_penalty": 0, "frequency_penalty": 0}
TEMPLATES = {"bot_template": "# {bot_name}: {message}\n", "prompt_template": "", "truncation_step": 0.25}


@pytest.mark.parametrize(
    "document",
    [
        endpoint("new", model_name="null"),
        endpoint("new", generation_params={**ALL_SAMPLING, "repetition_penalty": 1}),
        endpoint("new", generation_params={"top_p": 1.0, "stopping_words": ["\n", "~"]}),
        {"model_repo": "FOLDER", "reward_repo": "FOLDER", "formatter": "chatml", "latency_limit": 2.5},
        {"model_repo": "FOLDER", "formatter": TEMPLATES, "reward_formatter": "pair"},
        {"model_repo": "s3://bucket/model", "generation_params": {"min_p": 1e-5}, "quantization": "none"},
    ],
)
def test_the_winners_file_reads_back_as_the_submission_that_won(store, tmp_path, document):
    document = {name: str(tmp_path) if value == "FOLDER" else value for name, value in document.items()}
    results = one_model(store, tmp_path / "out", document)
    moved = (tmp_path / "out" / "winner.yaml").rename(tmp_path / "elsewhere.yaml")
    assert (
        read_submission(moved, Settings()).identity()
        == store.get(results.tune.winner_id).submission.identity()
    )
    assert ": null" not in moved.read_text() and "all_params_written" not in moved.read_text()


def test_the_winners_file_pins_the_commit_and_holds_no_token(store, tmp_path):
    one_model(store, tmp_path, {"model_repo": "org/model", "revision": "main", "hf_token": "hf_secret"})
    assert read_submission(tmp_path / "winner.yaml", Settings()).revision == COMMIT
    assert "hf_token, put it back" in (tmp_path / "winner.yaml").read_text()
    assert not [path.name for path in tmp_path.glob("*.*") if "hf_secret" in path.read_text()]


@pytest.mark.parametrize("key", [{"api_key": "sk-secret"}, {"api_key_env": "NEW_KEY"}])
def test_the_winners_file_names_a_keys_variable_and_never_the_key(store, tmp_path, monkeypatch, key):
    monkeypatch.setenv("NEW_KEY", "sk-secret")
    one_model(store, tmp_path, {"endpoint": endpoint("new")["endpoint"] | key})
    text = (tmp_path / "winner.yaml").read_text()
    written = yaml.safe_load(text)
    assert written["endpoint"].get("api_key_env") == key.get("api_key_env")
    assert ("put it back" in text) == ("api_key" in key)
    assert not written["generation_params"].keys() & ALL_SAMPLING.keys()
    assert not [path.name for path in tmp_path.glob("*.*") if "sk-secret" in path.read_text()]


def test_stop_words_that_follow_the_formatter_are_not_shown_as_varied(store, tmp_path):
    formatters = ["chat_template", "chatml", TEMPLATES, {"response_template": "Reply:"}]
    tune = one_model(store, tmp_path, {"model_repo": "org/model"}, formatter=formatters).tune
    names = ["chat_template", "chatml", "custom 1", "custom 2"]
    assert [variant.name for variant in tune.variants] == [f"formatter={name}" for name in names]
    assert tune.winner["formatter"] == "chatml"


def test_the_terminal_shows_the_winner_first_within_100_columns(store, tmp_path, capsys):
    grid = {"temperature": [0.65, 0.85], "repetition_penalty": [1.05, 1.15], "max_output_tokens": [64, 128]}
    groups = [variants(endpoint(name, model_name=name * 90), **grid) for name in "ab"]
    ids = queued_tune(store, *groups, conversations=40)
    raced(store, ids[2], 1, [[0] * 1200, [1] * 1200, *[[0] * 10] * 6], [1234] * 8)
    judged(store, ids[2], 0.7)
    print_tune(write_results(store, ids, tmp_path).tune)
    lines = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= 100
    assert lines[2].split()[-3:] == ["1,200", "1,234", "winner"]
    assert "it won 70.0%" in (text := " ".join(lines)) and "flatter the winner" in text


@pytest.mark.parametrize(
    ("tokens", "note"),
    [
        (None, "did not report its tokens"),
        ([64, 64, 64], "Every variant sampled about 64 tokens"),
        ([40, 640, None], "Left out, as the tokens are not known: 1 variant."),
    ],
)
def test_the_report_says_what_its_plot_cannot_show_and_keeps_values_as_text(store, tmp_path, tokens, note):
    group = variants(endpoint("new", model_name="<img src=x>"), stopping_words=["<script>", "<b>", "$x^$"])
    ids = queued_tune(store, group)
    raced(store, ids[1], 1, SCORES, tokens)
    write_results(store, ids, tmp_path)
    assert note in text_of(tmp_path) and '["<script>"]' in text_of(tmp_path)
    assert not re.search("<(script|img)", (tmp_path / "report.html").read_text())


def test_a_stored_baseline_is_shown_beside_a_run_that_did_not_measure_it(store, tmp_path, capsys):
    (old,) = queued(store, Lineup.of(variants(endpoint("old", model_name="Last week"))), 8)
    ids = queued(store, Lineup.of(variants(endpoint("new")), old), 8)
    judged(store, ids[0], 0.75)
    results = write_results(store, ids, tmp_path)
    assert [record.submission_id for record in results.records] == ids
    report = text_of(tmp_path)
    assert "Last week stored baseline old_v1" in report and "Win rate 25.0% of 8 battles 75.0% of 8" in report
    print_summary(results.records)
    printed = capsys.readouterr().out
    assert "old_v1, is from an earlier run" in printed and "not measured (--no-speed)" in printed
    assert "Stress check" not in printed
