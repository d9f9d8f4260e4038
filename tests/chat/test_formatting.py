from functools import cache
from itertools import pairwise
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.chats import chat, render, tokenizer_with, words
from support.models import build_tokenizer
from tiltyard import InputError
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.chat.templates import PRESETS, ChatTemplate, Templates
from tiltyard.chat.tokenizer import Tokenizer

ALTERNATING = (
    "{% for m in messages %}{% if (m.role == 'user') != (loop.index0 % 2 == 0) %}"
    "{{ raise_exception('Roles must alternate') }}{% endif %}[{{ m.role }}]{{ m.content }}{% endfor %}"
)
STEPPED = [Templates(truncation_step=0.3), ChatTemplate(name="chat_template", truncation_step=0.3)]
SHORT = chat(("Narrator", "Hello"), ("user", "Hi"))
LONG = chat(*[("user" if turn % 2 else "Ann", words(f"t{turn}w", 5)) for turn in range(40)])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("pygmalion", "Ann's Persona: M\n####\nP\n<START>\nAnn: Hello\nBo: Hi\nAnn:"),
        ("vicuna", "### Instruction:\nM\n### Input:\nP\nAnn: Hello\nBo: Hi\n### Response:\nAnn:"),
        (
            "chatml",
            "<|im_start|>system\nM<|im_end|>\n<|im_start|>user\nP<|im_end|>\n"
            "<|im_start|>assistant\nAnn: Hello<|im_end|>\n<|im_start|>user\nBo: Hi<|im_end|>\n"
            "<|im_start|>assistant\nAnn:",
        ),
    ],
)
def test_the_named_formatters_are_chaiverses(tokenizer, name, expected):
    assert render(SHORT, PRESETS[name], tokenizer).text == expected


def test_a_chat_template_gets_the_memory_and_prompt_as_its_system_message(tokenizer):
    assert render(SHORT, "chat_template", tokenizer).text == (
        "<|im_start|>system\nM\n\nP<|im_end|>\n<|im_start|>assistant\nHello<|im_end|>\n"
        "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    )


def test_a_template_without_a_system_role_that_demands_alternation_loses_nothing():
    conversation = chat(("Ann", "Hello"), ("user", "Hi"), ("user", "Well?"))
    text = render(conversation, "chat_template", tokenizer_with(ALTERNATING)).text
    assert text == "[user]M\n\nP[assistant]Hello[user]Hi\n\nWell?"


def test_a_template_that_silently_drops_system_messages_still_gets_the_memory():
    dropping = tokenizer_with("{% for m in messages if m.role != 'system' %}{{ m.content }}|{% endfor %}")
    assert render(SHORT, "chat_template", dropping).text == "M\n\nP|Hello|Hi|"


def test_a_reasoning_model_is_asked_to_answer_at_once():
    reasoning = tokenizer_with("{{ 'answer' if enable_thinking is false else 'think' }}")
    assert render(SHORT, "chat_template", reasoning).text == "answer"


def test_chat_template_is_refused_for_a_model_without_one():
    with pytest.raises(InputError, match="the model has none"):
        render(SHORT, "chat_template", tokenizer_with(None))


@pytest.mark.parametrize("choice", [PRESETS["pygmalion"], "chat_template"])
def test_braces_in_a_users_text_stay_text(tokenizer, choice):
    text = render(
        chat(("user", "{memory} {{ 1 }} {"), memory="{prompt}", prompt="{0}"), choice, tokenizer
    ).text
    assert all(piece in text for piece in ("{memory} {{ 1 }} {", "{prompt}", "{0}"))


@pytest.mark.parametrize("memory_template", ["{memory}", "<s>{memory}"])
def test_there_is_one_bos_whether_or_not_the_template_has_it(tokenizer, memory_template):
    token_ids = render(SHORT, Templates(memory_template=memory_template), tokenizer).token_ids
    assert (token_ids[0], token_ids.count(0)) == (0, 1)


def test_a_model_that_expects_no_bos_gets_none():
    assert 0 not in render(SHORT, Templates(), Tokenizer(build_tokenizer(adds_bos=False))).token_ids


def test_an_input_that_just_fits_is_not_cut(tokenizer):
    conversation = chat(("user", "Hi"), memory=words("m", 50))
    whole = render(conversation, Templates(), tokenizer)
    assert render(conversation, Templates(), tokenizer, len(whole.token_ids)) == whole
    assert render(conversation, Templates(), tokenizer, len(whole.token_ids) - 1).was_cut


def test_memory_gets_half_and_keeps_its_start_and_the_conversation_keeps_its_end(tokenizer):
    conversation = LONG.model_copy(update={"memory": words("m", 300), "prompt": words("p", 300)})
    result = render(conversation, Templates(), tokenizer, 200)
    memory, rest = result.text.removeprefix("Ann's Persona: ").split("\n####\n")
    prompt, history = rest.split("\n<START>\n")
    assert tokenizer.encode(memory) == tokenizer.encode(conversation.memory)[:100]
    assert render(LONG, Templates(), tokenizer).text.endswith(history)
    assert (prompt, len(result.token_ids)) == ("", 200)


def test_the_prompt_gets_what_is_left_and_keeps_its_end(tokenizer):
    result = render(SHORT.model_copy(update={"prompt": words("p", 300)}), Templates(), tokenizer, 100)
    assert result.text.startswith("Ann's Persona: M\n####\n")
    assert result.text.endswith("p298 p299\n<START>\nAnn: Hello\nBo: Hi\nAnn:")
    assert len(result.token_ids) == 100


def test_truncate_by_message_keeps_as_many_whole_messages_as_fit(tokenizer):
    templates = Templates(memory_template="", prompt_template="", truncate_by_message=True)
    lines = render(LONG, templates, tokenizer).text.splitlines(keepends=True)
    truncated = render(LONG, templates, tokenizer, 150).text.splitlines(keepends=True)
    assert truncated == lines[-len(truncated) :]
    assert len(tokenizer.encode_from_start("".join(lines[-len(truncated) - 1 :]))) > 150


def test_a_chat_template_stays_well_formed_when_one_message_is_over_the_window(tokenizer):
    text = render(chat(("user", words("w", 500)), prompt=""), "chat_template", tokenizer, 80).text
    assert text.startswith("<|im_start|>system\nM<|im_end|>\n<|im_start|>user\n")
    assert text.endswith("w499<|im_end|>\n<|im_start|>assistant\n")


def test_a_window_too_small_for_the_templates_is_refused(tokenizer):
    with pytest.raises(InputError, match="max_input_tokens is 5"):
        render(SHORT, Templates(), tokenizer, 5)


TEXT = st.lists(
    st.sampled_from(["the ", "a", "\n", " ", "é", "日本", "🙂", "{x}", "<|im_end|>", "</s>"])
).map("".join)


@given(
    st.lists(st.tuples(st.sampled_from(["user", "Ann"]), TEXT), max_size=12),
    TEXT,
    TEXT,
    st.sampled_from([*PRESETS.values(), Templates(truncate_by_message=True), "chat_template", *STEPPED]),
    st.integers(60, 160),
)
def test_no_input_is_over_its_budget_and_its_tokens_spell_its_text(
    tokenizer, messages, memory, prompt, choice, budget
):
    conversation = chat(*messages, memory=memory * 3, prompt=prompt * 3)
    result = render(conversation, choice, tokenizer, budget)
    assert len(result.token_ids) <= budget
    assert tokenizer.decode(result.token_ids, skip_special_tokens=False) in (result.text, f"<s>{result.text}")
    assert result.text.endswith(("Ann:", "<|im_start|>assistant\n"))
    assert result.was_cut == (result.text != render(conversation, choice, tokenizer).text)


@cache
def turns_of_a_long_chat(prompt=""):
    lines = [m.message[:60] for conversation in read_conversations() for m in conversation.chat_history][:160]
    whole = chat(*((("user", "Ann")[n % 2], line) for n, line in enumerate(lines)), prompt=prompt)
    return [whole.up_to(length) for length in whole.prompt_lengths()]


@pytest.mark.parametrize("prompt", ["", words("p", 300)], ids=["no prompt", "long prompt"])
@pytest.mark.parametrize("choice", STEPPED, ids=["templates", "chat_template"])
def test_stepped_truncation_holds_the_start_still_and_keeps_most_of_the_window(tokenizer, choice, prompt):
    turns = turns_of_a_long_chat(prompt)
    inputs = [result for turn in turns if (result := render(turn, choice, tokenizer, 1024)).was_cut]
    moves = sum(result.token_ids[:600] != later.token_ids[:600] for result, later in pairwise(inputs))
    grown = len(render(turns[-1], choice, tokenizer).token_ids) - 1024
    assert 2 < moves <= grown / 307 + 1 < len(inputs) / 3
    assert 0.8 < fmean(len(result.token_ids) for result in inputs) / 1024 < 0.9
    assert turns[-1].chat_history[-1].message in inputs[-1].text


def test_stepped_truncation_slides_when_a_step_would_cut_the_last_message(tokenizer):
    alone = chat(("Ann", "Hi"), ("user", words("w", 500)), prompt="")
    assert render(alone, STEPPED[0], tokenizer, 200) == render(alone, Templates(), tokenizer, 200)


def test_stepped_truncation_slides_when_there_are_no_messages(tokenizer):
    silent = chat(memory=words("m", 500), prompt="")
    assert render(silent, STEPPED[0], tokenizer, 200) == render(silent, Templates(), tokenizer, 200)


def test_a_step_cuts_inside_a_long_earlier_message(tokenizer):
    result = render(chat(("Ann", words("w", 500)), ("user", "Hi"), prompt=""), STEPPED[0], tokenizer, 200)
    assert len(result.token_ids) > 130 and result.text.endswith("w499\nBo: Hi\nAnn:")
