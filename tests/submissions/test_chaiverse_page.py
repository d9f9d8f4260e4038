"""Saved Chaiverse pages. The one here is model-written, in their layout."""

import pytest

import tiltyard
from support.commands import shared_data
from tiltyard import InputError

PAGE = r"""org-lantern

developer_uid: example-dev
submission_id: org-lantern_v3
status: torndown
model_repo: Org/Lantern
best_of: 4
reward_model: default
gpu_counts: {'NVIDIA L40S': 1}
generation_params: {'temperature': 0.7, 'stopping_words': ['\n', 'You:'], 'best_of': 4}
formatter: {'memory_template': "{bot_name}'s café: {memory}\n", 'truncate_by_message': True}
model_name: 007 #2: the return
"""
LOG = """Resubmit model
run pipeline stage %s
org-other-v1-job: \t{'unclosed': [
submission_id: org-other_v1
model_repo: Org/Other
reward_repo: Org/Others-reward
"""


@pytest.fixture
def check(tmp_path):
    def check(text, encoding="utf-8"):
        (tmp_path / "page.txt").write_bytes(text.encode(encoding))
        return tiltyard.check(tmp_path / "page.txt")

    return check


def test_a_page_is_the_submission_that_it_shows(check):
    assert check(PAGE) == check(r"""
        model_repo: Org/Lantern
        model_name: "007 #2: the return"
        generation_params: {temperature: 0.7, stopping_words: ["\n", "You:"], best_of: 4}
        formatter: {memory_template: "{bot_name}'s café: {memory}\n", truncate_by_message: true}
    """)


@pytest.mark.parametrize(
    "text",
    [
        PAGE + LOG,
        PAGE.replace("\n", "\r\n\r\n") + LOG,
        "Menu: Home\nLog in\n" + PAGE,
        PAGE.partition("\n\n")[2],
    ],
    ids=["log", "double-spaced", "menu", "no-title"],
)
def test_what_is_around_the_fields_changes_nothing(check, text):
    assert check(text, "utf-16") == check(PAGE)


def test_a_page_may_name_a_reward_model_and_be_given_our_fields(check):
    given = check(PAGE.replace("default", "Org/Reward") + "quantization: fp8\n" + LOG)
    assert (given["reward_repo"], given["quantization"]) == ("Org/Reward", "fp8")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (PAGE.partition("formatter")[0], "has no formatter"),
        (PAGE.replace("model_repo", "submissions") + LOG, "has no model_repo above its log"),
        (PAGE.replace("True}", "Tr"), "line 11: formatter cannot be read"),
        (PAGE.replace("0.7", "print(1)"), "line 10: generation_params cannot be read"),
        (PAGE.replace("0.7", "[" * 5000), "line 10: generation_params cannot be read"),
        (PAGE.replace("0.7", "7.0"), "generation_params.temperature is 7.0"),
        (PAGE.replace("best_of: 4", "best_of: 2"), "best_of is 2 on its own line, but 4 in"),
        (PAGE + "model_repo: Org/Mine", "line 13: model_repo is given twice"),
        (PAGE + "quantizaton: fp8", "Did you mean quantization"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_page_that_is_cut_off_or_at_odds_with_itself_is_refused(check, text, words):
    with pytest.raises(InputError, match=words):
        check(text)


def test_a_page_that_is_not_there_is_not_taken_for_a_repo():
    with pytest.raises(InputError, match="there is no such file"):
        tiltyard.check("page.txt")


@pytest.mark.parametrize(
    ("name", "repo", "stop", "user_template"),
    [
        ("failed", "mistralai/Mistral-Nemo-Instruct-2407", "####\n", "You: {message}\n"),
        (
            "rated",
            "ChaiML/02f4-69d4-linear-w01",
            "\n",
            "<|im_start|>user\n{user_name}: {message}<|im_end|>\n",
        ),
        ("too_few_battles", "mistralai/Mistral-Small-24B-Base-2501", "\n", "{user_name}: {message}\n"),
    ],
)
def test_real_pages_are_read(name, repo, stop, user_template):
    given = tiltyard.check(shared_data(f"pages/{name}.txt"))
    assert (given["model_repo"], given["generation_params"]["stopping_words"][0]) == (repo, stop)
    assert given["formatter"]["user_template"] == user_template


def test_a_page_and_a_hub_url_reach_a_remote_service(api, store, tmp_path, monkeypatch):
    monkeypatch.setenv("TILTYARD_URL", api.url)
    monkeypatch.setenv("TILTYARD_KEY", store.keys.add("reader", False))
    (tmp_path / "page.txt").write_text(PAGE.replace("Org/Lantern", "https://hf.co/Org/Lantern/tree/v2") + LOG)
    assert tiltyard.submit(tmp_path / "page.txt")["submission_id"] == "org-lantern_v1"
    stored = store.get("org-lantern_v1").submission
    assert (stored.model_repo, stored.revision, stored.formatter.truncate_by_message) == (
        "Org/Lantern",
        "v2",
        True,
    )
    assert stored.generation_params.stopping_words == ("\n", "You:")
