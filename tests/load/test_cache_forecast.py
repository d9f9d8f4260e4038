import pytest

from support.chats import chat, template, tokenizer_with, words
from support.models import CHATML
from tiltyard.chat.templates import ChatTemplate, Templates
from tiltyard.load.cache_forecast import CacheForecast, PromptCost, forecast_cache
from tiltyard.results.wording.load_wording import cache_advice

STEPS, PERSONA_FIRST = {"truncation_step": 0.3}, {"system_role": False}
STEPPED = ChatTemplate(name="chat_template", **STEPS)


def forecast(chat_template, choice, turns, persona_words=5):
    lines = [("Ann" if turn % 2 else "user", words(f"t{turn}w", 3)) for turn in range(turns)]
    conversation = chat(*lines, memory=words("m", persona_words), prompt="")
    return forecast_cache([conversation], choice, tokenizer_with(chat_template), 600)


def test_a_turn_costs_what_it_adds_to_the_one_before():
    choice = Templates(memory_template="", prompt_template="", response_template="")
    tokenizer, conversation = tokenizer_with(None), chat(("user", "Hi"), ("Ann", "Yes?"), ("user", "Tea?"))
    first, second = (
        len(tokenizer.encode_from_start(t)) for t in ("Bo: Hi\n", "Bo: Hi\nAnn: Yes?\nBo: Tea?\n")
    )
    found = forecast_cache([conversation], choice, tokenizer, 600)
    expected = PromptCost(changes={}, input_tokens=(first + second) / 2, computed_tokens=second / 2)
    assert found == CacheForecast(turns=2, current=expected, better=())


@pytest.mark.parametrize(
    ("chat_template", "choice", "turns", "persona_words", "expected"),
    [
        (CHATML, "chat_template", 16, 50, []),
        (CHATML, "chat_template", 120, 5, [STEPS]),
        (None, Templates(), 120, 5, [STEPS]),
        (CHATML, STEPPED, 120, 50, []),
        (template("late_system"), "chat_template", 12, 60, [PERSONA_FIRST]),
        (template("late_system"), STEPPED, 120, 60, [PERSONA_FIRST]),
        (template("late_system"), "chat_template", 120, 60, [STEPS, PERSONA_FIRST, STEPS | PERSONA_FIRST]),
        (template("late_system"), "chat_template", 120, 1, [STEPS]),
    ],
    ids=range(8),
)
def test_a_change_is_advised_only_where_it_saves_much(chat_template, choice, turns, persona_words, expected):
    found = forecast(chat_template, choice, turns, persona_words)
    assert sorted((cost.changes for cost in found.better), key=str) == sorted(expected, key=str)
    assert bool(cache_advice(found)) == bool(expected)


def test_a_conversation_that_the_template_refuses_gives_no_forecast():
    refusing = "{% if messages | length > 6 %}{{ raise_exception('Too long') }}{% endif %}" + CHATML
    assert forecast(refusing, "chat_template", 12) is None


def test_the_advice_gives_the_saving_and_its_price():
    current = PromptCost(changes={}, input_tokens=1020, computed_tokens=1000)
    better = PromptCost(changes=STEPS | PERSONA_FIRST, input_tokens=870.4, computed_tokens=150)
    first, second, _ = cache_advice(CacheForecast(turns=100, current=current, better=(better,)))
    assert "Over 100 turns" in first and "computes 1,000 of a prompt's 1,020 tokens" in first
    assert second.startswith(
        "With truncation_step: 0.3 and system_role: false in the formatter, it would compute 150, "
        "or 85% fewer. A prompt would keep 870 tokens."
    )
