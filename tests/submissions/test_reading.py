import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tiltyard
from tiltyard import InputError
from tiltyard.files.documents import to_yaml
from tiltyard.settings.operator import Settings
from tiltyard.submissions.generation import GenerationParams
from tiltyard.submissions.reading import read_submission
from tiltyard.submissions.served_model import ServedModel


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def check(text, start="model_repo: org/model\n"):
        (tmp_path / "nemo.yaml").write_text(start + text)
        return tiltyard.check("nemo.yaml")

    return check


def test_the_defaults_are_chaiverses(check):
    assert check("formatter: pygmalion")["generation_params"] == {
        "temperature": 1.0,
        "top_p": 1.0,
        "min_p": 0.0,
        "top_k": 40,
        "presence_penalty": 0.0,
        "frequency_penalty": 0.0,
        "repetition_penalty": 1.0,
        "stopping_words": ["\n"],
        "max_input_tokens": 1024,
        "best_of": 8,
        "max_output_tokens": 64,
    }


@pytest.mark.parametrize(("has_chat_template", "words"), [(True, ()), (False, ("\n",))])
def test_only_a_model_without_a_chat_template_stops_at_a_newline(has_chat_template, words):
    settled = ServedModel(model_repo="org/model").for_model(has_chat_template)
    assert (settled.formatter == "chat_template") == has_chat_template
    assert settled.generation_params.stopping_words == words


def test_stop_words_that_were_given_are_kept(check):
    given = check('formatter: chat_template\ngeneration_params: {stopping_words: "\\n"}')
    assert given["generation_params"]["stopping_words"] == ["\n"]


def test_yaml_does_not_turn_names_into_numbers_or_booleans(check):
    given = check(
        "model_name: 007\nrevision: 1234e56\ngeneration_params: {min_p: 5e-2, stopping_words: [no, 1.0]}"
    )
    assert (given["model_name"], given["revision"]) == ("007", "1234e56")
    assert (given["generation_params"]["min_p"], given["generation_params"]["stopping_words"]) == (
        0.05,
        ["no", "1.0"],
    )


def test_json_keeps_a_name_that_looks_like_a_number(check):
    given = check('{"model_repo": "NA", "model_name": 1.10, "revision": 1234e56}', start="")
    assert (given["model_repo"], given["model_name"], given["revision"]) == ("NA", "1.10", "1234e56")


def test_fields_take_any_letter_case(check):
    given = check("Model Repo: org/model\nGENERATION_PARAMS: {Top-P: 0.5}", start="")
    assert given == check("generation_params: {top_p: 0.5}")
    assert check("Endpoint: {URL: 'http://h/v1', Model: m}", start="")["model_repo"] == "m"


def test_a_title_is_named_as_the_cause(check):
    with pytest.raises(InputError, match="put # before a title"):
        check("My model\n\nmodel_repo: org/model", start="")


@pytest.mark.parametrize(
    ("url", "repo", "revision"),
    [
        ("https://huggingface.co/Org/Model-7B", "Org/Model-7B", None),
        ("http://www.huggingface.co/Org/tree/?library=vllm#usage", "Org/tree", None),
        ("hf.co/Org/Model.git", "Org/Model", None),
        ("hf://Org/Model@v2", "Org/Model", "v2"),
        ("https://huggingface.co/gpt2/tree/main", "gpt2", "main"),
        ("https://hf.co/Org/Model/tree/refs%2Fpr%2F3", "Org/Model", "refs/pr/3"),
        ("https://hf.co/Org/Model/tree/refs/pr/3", "Org/Model", "refs/pr/3"),
        ("https://huggingface.co/Org/Model/blob/007/config.json", "Org/Model", "007"),
        ("https://huggingface.co/Org/Model/commit/1234e56", "Org/Model", "1234e56"),
    ],
)
def test_a_hub_url_is_its_repo_and_revision(check, url, repo, revision):
    given = check(f"model_repo: '{url}'", start="")
    assert (given["model_repo"], given["revision"]) == (repo, revision)
    assert tiltyard.check(url) == given


def test_a_hub_url_works_wherever_a_repo_is_named(check, monkeypatch):
    given = check("reward_repo: https://hf.co/org/reward/tree/main\nbase_repo: huggingface.co/org/base")
    assert (given["reward_repo"], given["base_repo"]) == ("org/reward", "org/base")
    monkeypatch.setenv("TILTYARD_REWARD_REPO", "https://huggingface.co/org/ours")
    assert check("")["reward_repo"] == "org/ours"


def test_an_endpoints_model_is_not_taken_for_a_url(check):
    given = check("endpoint: {url: 'http://h/v1', model: 'hf.co/org/model:Q4_K_M'}", start="")
    assert given["model_repo"] == "hf.co/org/model:Q4_K_M"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("model_repo: https://huggingface.co/datasets/org/chats", "a model's own address"),
        ("model_repo: https://huggingface.co/datasets/chats", "a model's own address"),
        ("model_repo: https://huggingface.co/org/model/tree/main/checkpoint-500", "not a folder in it"),
        ("model_repo: https://huggingface.co/org/model/tree/%2E%2E%2Fother", "a model's own address"),
        ("model_repo: https://huggingface.co.example.com/org/model", "it must be a folder that exists"),
        ("model_repo: https://me:SECRET@huggingface.co/org/model", "it must be a folder that exists"),
        ("model_repo: hf.co/org/model/tree/v1\nrevision: v2", "revision is v2, but model_repo names v1"),
        ("model_repo: a/b\nreward_repo: hf.co/org/model/tree/v1", "only model_repo can have one"),
    ],
)
def test_a_url_that_would_mean_other_weights_is_refused(check, text, words):
    with pytest.raises(InputError, match=words) as refusal:
        check(text, start="")
    assert "SECRET" not in str(refusal.value)


def test_keywords_take_any_letter_case_and_names_any_emoji(check):
    given = check(
        "quantization: FP8\nengine: vLLM\nformatter: ChatML\nmodel_name: Défi \U0001f468\u200d\U0001f4bb"
    )
    assert given == check("quantization: fp8\nengine: vllm\nformatter: chatml") | {
        "model_name": given["model_name"]
    }
    assert given["model_name"] == "Défi \U0001f468\u200d\U0001f4bb"


def test_what_check_prints_is_the_same_submission(check):
    first = check("formatter: chatml\nmodel_name: 'null'\nlatency_limit: 2")
    assert check(to_yaml(first), start="") == check(json.dumps(first), start="") == first


def test_a_folder_is_found_beside_its_submission_file(tmp_path):
    (tmp_path / "work" / "merged").mkdir(parents=True)
    (tmp_path / "work" / "s.yaml").write_text("model_repo: merged")
    assert tiltyard.check(tmp_path / "work" / "s.yaml")["model_repo"] == str(tmp_path / "work" / "merged")


def test_a_bare_repo_or_folder_is_a_submission(tmp_path):
    assert tiltyard.check("Qwen/Qwen2.5-0.5B")["model_repo"] == "Qwen/Qwen2.5-0.5B"
    assert tiltyard.check(tmp_path)["model_repo"] == str(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "generation_params: {top_p: 1.5}",
            "generation_params.top_p is 1.5; it must be above 0 and at most 1.",
        ),
        (
            "generation_params: {temprature: 1}",
            "unknown field generation_params.temprature. Did you mean temperature?",
        ),
        ("generation_params: {temperature: 2.1}", "temperature is 2.1; it must be at least 0 and at most 2."),
        ("generation_params: {temperature: nan}", 'temperature is "nan"; it must be a number'),
        ("generation_params: {best_of: 2.5}", "best_of is 2.5; it must be a whole number, at least 1."),
        ("generation_params: {best_of: 17}", "at most 16, unless the setting best_of_limit is raised."),
        ("generation_params: {presence_penalty: -3}", "it must be at least -2 and at most 2."),
        ("generation_params: {stopping_words: ['']}", "an empty stop word"),
        ("generation_params: {stopping_words: ['\\n']}", "a backslash and an n, not a newline"),
        ("generation_params: [1]", "generation_params is a list; it must be a mapping"),
        ("temperature: 1", "unknown field temperature. It belongs under generation_params."),
        ("quantization: fp4", 'quantization is "fp4"; it must be auto, fp8, int8, w4a16 or none.'),
        ("formatter: alpaca", "it must be pygmalion, vicuna, chatml, chat_template, or a mapping"),
        ("formatter: {bot_template: '{bot}'}", 'formatter.bot_template is "{bot}"; it may use {bot_name}'),
        ("formatter: {bot_template: '{message.__class__}'}", "it may use"),
        ("formatter: {bot_template: '{message:>999999999}'}", "it may use"),
        ("formatter: {memory_template: '{message}'}", "it may use"),
        ("formatter: {user_template: '{message'}", "a brace has no partner"),
        (
            'formatter: {bot_template: "{{bot_name}}: {{message}}\\n"}',
            'formatter.bot_template is "{{bot_name}}: {{message}}\\n"; it has no placeholder for the message',
        ),
        ("formatter: {user_template: '{user_name}: '}", "no placeholder for the message"),
        ("reward_formatter: {name: chatml, user_template: $message}", "reward_formatter.user_template is"),
        ("formatter: {memory_template: '{{ memory }}'}", "make memory plain text. Write {memory}, in single"),
        ("formatter: {bot_template: '{{Char}}: {message}'}", "Write {bot_name}, in single braces"),
        ("generation_params:\n\ttop_p: 1", "line 3: this is not valid YAML: indent with spaces, not tabs."),
        ("engine:\xa0vllm\nrevision: main", "it has non-breaking spaces"),
        ('model_name: "two\\nlines"', "it must be one line of text"),
        ("generation_params: {max_input_tokens: 2.000}", "without a point, which may mark thousands"),
        ("Model_Repo: other/model", "model_repo is given twice, in two spellings"),
        ("model_name: Nemo: the second", "line 2: this is not valid YAML: a colon is out of place"),
        ("---\nmodel_repo: other/model", "a second document starts here"),
        ("revision: !!binary aGk=", "line 2: this is not valid YAML"),
        ("latency_limit: 0", "latency_limit is 0; it must be above 0."),
        ("reward_repo: ./nowhere", "it must be a folder that exists"),
        ("model_repo: other/model", "line 2: this is not valid YAML: model_repo is given twice."),
    ],
)
def test_a_mistake_names_the_file_the_field_the_value_and_what_is_right(check, text, message):
    with pytest.raises(InputError, match=r"^nemo\.yaml") as refusal:
        check(text)
    assert message in str(refusal.value)


@pytest.mark.parametrize("text", ["hf_token: 'hf_SECRET", "hf_token: [hf_SECRET]", "hf_token: hf_SECRET x"])
def test_a_token_is_not_quoted_in_an_error(check, text):
    with pytest.raises(InputError) as refusal:
        check(text)
    assert "SECRET" not in str(refusal.value)


@pytest.mark.parametrize("template", ["", "{{{message}}}", '{{"message": "{message}"}}', "{{OOC}} {message}"])
def test_a_template_may_be_empty_or_hold_braces_as_text(check, template):
    assert check(to_yaml({"formatter": {"bot_template": template}}))["formatter"]["bot_template"] == template


def test_a_token_is_not_printed(check):
    assert "SECRET" not in json.dumps(check("hf_token: hf_SECRET"))


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=5), inner, max_size=2),
    max_leaves=4,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(st.sampled_from([*ServedModel.field_names(), *GenerationParams.model_fields]), VALUES)
def test_any_value_in_any_field_is_taken_or_refused_by_name(check, field, value):
    fields = {field: value} if field in ServedModel.field_names() else {"generation_params": {field: value}}
    try:
        assert check(json.dumps({"model_repo": "org/model"} | fields), start="")["model_repo"]
    except InputError as refusal:
        assert field in str(refusal)


def test_an_endpoint_goes_by_its_model_gives_one_reply_and_keeps_its_key_out_of_sight(tmp_path, monkeypatch):
    monkeypatch.setenv("PROD_KEY", "SECRET")
    (tmp_path / "s.yaml").write_text(
        "endpoint: {url: 'https://llm.example/v1/', model: 'Prod:7B', api_key_env: PROD_KEY}"
    )
    found = read_submission(tmp_path / "s.yaml", Settings())
    assert (found.model_label, found.endpoint.url, found.generation_params.best_of) == (
        "Prod:7B",
        "https://llm.example/v1",
        1,
    )
    assert found.endpoint.api_key.get_secret_value() == "SECRET"
    assert "SECRET" not in found.model_dump_json() + repr(found)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("endpoint: {url: 'http://h/v1'}", "endpoint.model is missing"),
        ("endpoint: {url: 'http://h/v1', model: m, api_key:SECRET}", "a colon and a space"),
        ("endpoint: http://h/v1", "must be a mapping"),
        ("endpoint: {url: 'http://h/v1', model: m, api_key_env: sk-SECRET}", "api_key_env names is not set"),
        ("endpoint: {url: 'http://h/v1', model: m, api_key: a SECRET}", "one word"),
        ("endpoint: {url: 'http://h/v1', model: m}\nquantization: fp8", "quantization has no effect"),
        ("endpoint: {url: 'http://h/v1', model: m}\ngeneration_params: {best_of: 4}", "gives one reply"),
    ],
)
def test_a_mistake_in_an_endpoint_is_named(tmp_path, text, words):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(InputError, match=words) as error:
        read_submission(tmp_path / "s.yaml", Settings())
    assert "SECRET" not in str(error.value)


@pytest.mark.parametrize(("name", "stops"), [("ChatML", ["\n"]), ("chat_template", [])])
def test_a_named_formatter_takes_a_truncation_step_and_means_the_same_when_stored(tmp_path, name, stops):
    def checked(formatter):
        (tmp_path / "s.json").write_text(json.dumps({"model_repo": "org/model", "formatter": formatter}))
        return tiltyard.check(tmp_path / "s.json")

    stepped, plain = checked({"name": name, "truncation_step": 0.3}), checked(name)
    assert (stepped["formatter"]["truncation_step"], stepped["generation_params"]["stopping_words"]) == (
        0.3,
        stops,
    )
    assert (checked(stepped["formatter"]), checked({"name": name})) == (stepped, plain)
    assert "truncation_step" not in plain["formatter"]
    with pytest.raises(InputError, match=r"formatter\.truncation_step is 256; it must be .* at most 0\.5"):
        checked({"name": name, "truncation_step": 256})
