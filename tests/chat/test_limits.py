"""What a template or a conversation can and cannot make the formatter do."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import chats
from support.chats import tokenizer_with
from support.models import CHATML
from tiltyard import InputError, limits
from tiltyard.chat import truncation
from tiltyard.chat.conversation import Conversation
from tiltyard.chat.formatter import make_formatter
from tiltyard.chat.templates import ChatTemplate, Templates
from tiltyard.schema.models import parse

PLACEHOLDERS = ["{bot_name}", "{user_name}", "{memory}", "{prompt}"]
MESSAGE_TEMPLATES, OTHER_TEMPLATES = ("bot", "user"), ("memory", "prompt", "response")
CHAT_TEMPLATES = [
    CHATML,
    "{{ bos_token }}{% for m in messages %}{% if (m.role == 'user') != loop.index is odd %}"
    "{{ raise_exception('Roles must alternate') }}{% endif %}[{{ m.content | trim }}]{% endfor %}",
    # What it adds to a message depends on the message, so that less can take more tokens.
    "{% for m in messages %}{{ m.content }}{{ '!?' * 9 if m.content | length is odd }}{% endfor %}",
    "{% for m in messages %}{{ m.content }}{{ 6 // m.content | length }}{% endfor %}",
]


def render(conversation, choice, chat_template=CHATML, budget=1000):
    return chats.render(conversation, choice, tokenizer_with(chat_template), budget)


@pytest.mark.parametrize(
    "field",
    [
        *("{}", "{0}", "{self}", "{Memory}", "{ memory}", "{memory.__class__}", "{memory[0]}"),
        *("{memory!r}", "{memory!s}", "{memory:>999999999}", "{memory:.1}", "{memory:{prompt}}"),
        *("{{{memory.upper}}}", "{memory", "memory}"),
    ],
)
def test_a_template_may_use_only_its_plain_placeholders(field):
    for name in (*MESSAGE_TEMPLATES, *OTHER_TEMPLATES):
        with pytest.raises(InputError, match=rf"{name}_template is .*it may use \{{bot_name\}}"):
            parse(Templates, {f"{name}_template": f"{{bot_name}} {field}"}, "The formatter")


def joined(pieces, max_size):
    return st.lists(pieces, max_size=max_size).map("".join)


WORDS = st.sampled_from(["the ", "a", "\n", " ", "é", "日本", "🙂", "{x}", "<s>", "<|im_end|>", "word " * 20])
TEXT = joined(WORDS | st.text(max_size=3), 6)
STEPS = st.sampled_from([0, 0, 0.001, 0.3, 0.5])
LITERALS = ["{{", "}}", "\n", ": ", "the", "<s>"]
TEMPLATES = st.builds(
    Templates,
    **{f"{name}_template": joined(st.sampled_from(PLACEHOLDERS + LITERALS), 3) for name in OTHER_TEMPLATES},
    **{
        f"{name}_template": joined(st.sampled_from(PLACEHOLDERS + LITERALS + ["{message}"] * 8), 3)
        for name in MESSAGE_TEMPLATES
    },
    truncate_by_message=st.booleans(),
    truncation_step=STEPS,
)
MESSAGES = st.fixed_dictionaries({"sender": st.sampled_from(["user", "Ann"]), "message": TEXT})
CONVERSATIONS = st.builds(
    Conversation,
    memory=TEXT,
    prompt=TEXT,
    bot_name=joined(WORDS, 1),
    user_name=joined(WORDS, 1),
    chat_history=st.lists(MESSAGES, max_size=8),
)


@pytest.mark.parametrize(
    ("choices", "chat_templates"),
    [
        (TEMPLATES, st.just(CHATML)),
        (
            st.builds(ChatTemplate, name=st.just("chat_template"), truncation_step=STEPS),
            st.sampled_from(CHAT_TEMPLATES),
        ),
    ],
    ids=["templates", "chat_template"],
)
@settings(max_examples=int(os.environ.get("EXAMPLES", "60")))
@given(CONVERSATIONS, st.integers(1, 150), st.data())
def test_any_formatter_keeps_any_conversation_within_the_budget_or_says_why_not(
    choices, chat_templates, conversation, budget, data
):
    choice, chat_template = data.draw(choices), data.draw(chat_templates)
    try:
        result = render(conversation, choice, chat_template, budget)
    except InputError as error:
        assert f"max_input_tokens is {budget}" in str(error) or "ZeroDivisionError" in str(error)
    else:
        assert len(result.token_ids) <= budget
        decoded = tokenizer_with(chat_template).decode(result.token_ids, skip_special_tokens=False)
        assert decoded in (result.text, f"<s>{result.text}")


@settings(max_examples=20)
@given(TEMPLATES, CONVERSATIONS)
def test_the_limit_on_formatted_text_is_exact(templates, conversation):
    formatter = make_formatter(templates, tokenizer_with(CHATML))
    length = len(formatter.join(formatter.split(conversation)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "FORMATTED_CHARACTERS", length)
        formatter.split(conversation)
        patch.setattr(limits, "FORMATTED_CHARACTERS", length - 1)
        with pytest.raises(InputError, match=f"makes {length:,} characters"):
            formatter.split(conversation)


@pytest.mark.parametrize("choice", [Templates(), "chat_template"])
def test_a_text_of_megabytes_gives_the_same_input_as_its_near_end_and_is_never_tokenized(choice, monkeypatch):
    def chat(padding):
        text = " ".join(map(str, range(300)))
        history = [{"sender": "user", "message": padding + text}]
        return Conversation(memory=text + padding, prompt=padding + text, chat_history=history)

    tokenizer, lengths = tokenizer_with(CHATML), []
    expected = render(chat(""), choice, budget=200)
    monkeypatch.setattr(truncation, "_MIN_CLIP_CHARACTERS", 0)
    for name in ("encode", "token_starts"):
        real = getattr(tokenizer, name)
        monkeypatch.setattr(tokenizer, name, lambda text, real=real: lengths.append(len(text)) or real(text))
    assert render(chat(" far " * 400_000), choice, budget=200) == expected
    assert max(lengths) < 40_000


def test_a_long_name_is_not_written_out_for_every_message():
    history = [{"sender": "Ann", "message": ""}] * 1000
    with pytest.raises(InputError, match=r"makes 10,02\d,\d+ characters.*at most 8,000,000"):
        render(Conversation(bot_name="n" * 10_000, chat_history=history), Templates())
