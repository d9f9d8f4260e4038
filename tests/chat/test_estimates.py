"""Truncation searches on cached estimates. It has to cut where a search on whole inputs would."""

import copy
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.chats import chat, template, words
from support.models import CHATML
from support.tokenizers import KINDS, pretrained_of
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.chat.formatter import make_formatter
from tiltyard.chat.templates import PRESETS, ChatTemplate, Templates
from tiltyard.chat.tokenizer import Tokenizer
from tiltyard.chat.truncation import truncate
from tiltyard.scorers.classifier_input import ClassifierInput

STEPPED = ChatTemplate(name="chat_template", truncation_step=0.3)
TRIMMING = CHATML.replace("m.content", "m.content | trim")
FORMATS = {
    "pygmalion": (None, Templates()),
    "pygmalion in steps": (None, Templates(truncation_step=0.3)),
    "chatml's five": (None, PRESETS["chatml"]),
    "chatml": (CHATML, "chat_template"),
    "chatml in steps": (CHATML, STEPPED),
    "trimming": (TRIMMING, "chat_template"),
    "late_system": (template("late_system"), "chat_template"),
    "optional_thoughts": (template("optional_thoughts"), "chat_template"),
}
PIECES = ["the ", "a", "Hello", " there", "\n", " ", ".", ": ", "é", "日本", "12", "<|im_end|>", "[INST]"]
TEXT = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)
CHATS = st.builds(
    lambda messages, memory, prompt: chat(*messages, memory=memory * 3, prompt=prompt),
    st.lists(st.tuples(st.sampled_from(["user", "Ann"] * 4 + ["system", "Ilse"]), TEXT), min_size=8),
    TEXT,
    TEXT | st.just(""),
)


@cache
def parts_of(kind, chat_template, choice):
    pretrained = copy.copy(pretrained_of(kind))
    pretrained.chat_template = chat_template or pretrained.chat_template
    tokenizer = Tokenizer(pretrained)
    return pretrained, tokenizer, None if choice == "pair" else make_formatter(choice, tokenizer)


def without_estimates(formatter):
    exact = copy.copy(formatter)
    exact.estimate = lambda *call: len(formatter.encode(formatter.join(*call)))
    return exact


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=60)
@given(CHATS, st.sampled_from(list(FORMATS.values())), st.integers(90, 200))
def test_an_estimate_is_exact_and_so_is_the_cut(kind, conversation, chosen, budget):
    chosen = (None, chosen[1]) if kind == "tekken" else chosen  # It has Mistral-Nemo's own template.
    _, tokenizer, formatter = parts_of(kind, *chosen)
    exact, whole = without_estimates(formatter), formatter.split(conversation)
    assert formatter.estimate(whole) == exact.estimate(whole)
    expected = truncate(conversation, exact, tokenizer, budget)
    assert truncate(conversation, formatter, tokenizer, budget) == expected


@pytest.mark.parametrize(
    "written",
    ["m.content | replace('w', 'wow ')", "m.content[:9]", "m.content | upper", "m.content * 2", "loop.index"],
)
def test_a_template_that_rewrites_the_texts_is_cut_as_it_really_renders(written):
    rewriting = CHATML.replace("m.content", written if "content" in written else f"{written} ~ m.content")
    _, tokenizer, formatter = parts_of("byte-level", rewriting, "chat_template")
    long = chat(*[("user" if turn % 2 else "Ann", words(f"t{turn}w", 5)) for turn in range(40)])
    result = truncate(long, formatter, tokenizer, 400)
    assert result == truncate(long, without_estimates(formatter), tokenizer, 400)
    assert 370 < len(result.token_ids) <= 400


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("choice", [Templates(), "chat_template", STEPPED])
def test_a_turn_of_a_long_chat_renders_and_tokenizes_its_window_once(choice, monkeypatch):
    tokenizer = Tokenizer(pretrained_of("tekken"))
    formatter, messages = (
        make_formatter(choice, tokenizer),
        [m for c in read_conversations() for m in c.chat_history],
    )
    whole = chat(*(("user" if m.from_user else "Ann", m.message) for m in messages[:150]))
    *earlier, last = map(whole.up_to, whole.prompt_lengths()[-12:])
    for turn in earlier:
        truncate(turn, formatter, tokenizer, 1000)
    tokenized, rendered = [], []
    for_backend, render = tokenizer._escaper._for_backend, tokenizer.apply_chat_template
    monkeypatch.setattr(
        tokenizer._escaper, "_for_backend", lambda text: tokenized.append(text) or for_backend(text)
    )
    monkeypatch.setattr(
        tokenizer, "apply_chat_template", lambda *call: rendered.append(render(*call)) or rendered[-1]
    )
    result = truncate(last, formatter, tokenizer, 1000)
    assert result.was_cut and sum(map(len, tokenized)) < 2 * len(result.text)
    assert sum(map(len, rendered)) < 1.2 * len(result.text)


@cache
def classifier_input(kind, chat_template, choice):
    return ClassifierInput(parts_of(kind, chat_template, choice)[0], choice, 200, 60)


@pytest.mark.parametrize("kind", KINDS[:-1])
@settings(max_examples=40)
@given(CHATS, st.sampled_from([*FORMATS.values(), (None, "pair")]), st.lists(TEXT | st.just(""), max_size=3))
def test_a_candidates_row_is_that_of_the_whole_text(kind, conversation, chosen, replies):
    reader = classifier_input(kind, *chosen)
    context = reader._input.context(conversation, reader._context_tokens).parts
    whole = [reader._encode(context, reader._tokenizer.escape(reply)) for reply in replies]
    for row, expected in zip(reader.candidates(conversation, replies).rows, whole, strict=True):
        assert row == expected or len(row.token_ids) <= 200 < len(expected.token_ids)


def test_a_template_that_joins_paragraphs_gets_no_draft():
    joining = CHATML.replace("m.content", "m.content.replace('\\n\\n', '\\n')")
    formatter = parts_of("byte-level", joining, "chat_template")[2]
    parts = formatter.split(chat(("user", "One.\n\nTwo.\n\nThree.")))
    assert formatter.estimate(parts) == without_estimates(formatter).estimate(parts)
