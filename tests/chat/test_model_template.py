import pytest

from support.chats import chat, render, template, tokenizer_with
from support.models import CHATML
from tiltyard.chat.conversation import Conversation
from tiltyard.chat.templates import ChatTemplate, Templates

HI = chat(("user", "Hi"), prompt="")
GROUP = chat(("Ann", "I sell pears."), ("Ilse", "And I rope."), ("user", "Who sells rope?"), prompt="")
LATE = chat(("user", "Hi"), ("Ann", "Yes?"), ("system", "It rains."), ("user", "Well?"), prompt="")


def prompt(conversation, chat_template, choice="chat_template"):
    return render(conversation, choice, tokenizer_with(chat_template)).text


@pytest.mark.parametrize(
    ("name", "end"),
    [
        ("always_thinks", "user: Hi\nassistant: <think>\n\n</think>\n\n"),
        ("optional_thoughts", "Hi<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"),
        ("unopened_thoughts", "Hi<\uff5cAssistant\uff5c><think>\n\n</think>\n\n"),
        ("channels", "Hi<|end|><|start|>assistant<|channel|>final<|message|>"),
    ],
)
def test_a_reasoning_model_is_left_ready_to_answer(name, end):
    assert prompt(HI, template(name)).endswith(end)


def test_five_templates_that_open_the_reasoning_get_it_closed():
    assert prompt(HI, None, Templates(response_template="<think>")).endswith("Hi\n<think>\n</think>\n\n")


def test_the_new_line_between_empty_reasoning_and_the_answer_is_in_the_prompt():
    as_glms = (
        "{% for m in messages %}[{{ m.role }}]{{ '<think></think>\\n' if m.role == 'assistant' }}"
        "{{ m.content }}{% endfor %}{{ '[assistant]<think></think>' if add_generation_prompt }}"
    )
    assert prompt(HI, as_glms).endswith("Hi[assistant]<think></think>\n")


@pytest.mark.parametrize("opening", ["<think>", ""])
def test_a_template_that_drops_past_reasoning_drops_only_the_bots(opening):
    past = chat(("user", "What is </think> for?"), ("Ann", f"{opening}Hm.</think>A tag."), ("user", "Oh"))
    text = prompt(past, template("optional_thoughts"))
    assert "What is </think> for?" in text and "assistant\nA tag.<|im_end|>" in text


def test_a_template_that_wants_content_parts_gets_them():
    assert prompt(HI, template("wants_parts")) == "system: M;user: Hi;assistant:"


def test_without_the_system_role_the_persona_opens_the_first_message():
    choice = ChatTemplate(name="chat_template", system_role=False)
    assert prompt(HI, CHATML, choice) == "<|im_start|>user\nM\n\nHi<|im_end|>\n<|im_start|>assistant\n"


def test_each_line_of_a_group_chat_has_its_speakers_name():
    assert prompt(GROUP, None, Templates()).endswith(
        "Ann: I sell pears.\nIlse: And I rope.\nBo: Who sells rope?\nAnn:"
    )
    assert prompt(GROUP, CHATML).endswith(
        "assistant\nAnn: I sell pears.<|im_end|>\n<|im_start|>assistant\nIlse: And I rope.<|im_end|>\n"
        "<|im_start|>user\nWho sells rope?<|im_end|>\n<|im_start|>assistant\nAnn:"
    )


def test_a_character_keeps_its_name_before_the_others_have_spoken_and_beside_a_sender_called_bot():
    whole = chat(("Ilse", "Rope?"), ("user", "No."), ("Bot", "Pears?"), ("user", "Yes."))
    sent = Conversation.model_validate_json(whole.up_to(2).model_dump_json())
    assert prompt(sent, None, Templates()).endswith("Ilse: Rope?\nBo: No.\nAnn:")
    assert prompt(whole, None, Templates()).endswith("Ilse: Rope?\nBo: No.\nAnn: Pears?\nBo: Yes.\nAnn:")


@pytest.mark.parametrize(
    ("chat_template", "choice", "expected"),
    [
        (
            CHATML,
            "chat_template",
            "Yes?<|im_end|>\n<|im_start|>system\nIt rains.<|im_end|>\n<|im_start|>user",
        ),
        (template("late_system"), "chat_template", "assistant: Yes?\nuser: It rains.\nuser: M Well?"),
        (None, Templates(memory_template="[{memory}]\n"), "Ann: Yes?\n[It rains.]\nBo: Well?"),
    ],
    ids=["its own role", "a template with no place for it", "five templates"],
)
def test_a_late_system_message_keeps_its_position(chat_template, choice, expected):
    assert expected in prompt(LATE, chat_template, choice)
