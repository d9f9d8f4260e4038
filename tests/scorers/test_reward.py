import asyncio
import threading

import pytest
import torch
from tokenizers.processors import RobertaProcessing, TemplateProcessing
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from support.chats import chat, template, words
from support.models import CHATML, build_reward_model, build_tokenizer
from tiltyard.artifacts.sources import describe_checkpoint
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.chat.templates import ChatTemplate, Templates
from tiltyard.errors import InputError
from tiltyard.scorers.loading import score_in_float32
from tiltyard.scorers.reward import RewardModel, load_reward
from tiltyard.scorers.reward_input import default_reward_formatter
from tiltyard.settings.operator import Settings

CHAT = chat(("user", "Tea?"), memory="Ann is kind.", prompt="")
REPLIES = ["Yes", "No thank you, I have had three cups", "Yes", ""]
LINES = [("user" if turn % 2 else "Ann", words(f"t{turn}w", 4)) for turn in range(200)]
WITHOUT_SYSTEM = ChatTemplate(name="chat_template", system_role=False)


def logits_alone(folder, token_ids, **inputs):
    model = AutoModelForSequenceClassification.from_pretrained(folder)
    return model(torch.tensor([token_ids]), **inputs).logits[0].tolist()


def rows_read(reward):
    """A list that collects the rows of token ids which reach the model."""
    rows = []
    embeddings = reward._model.get_input_embeddings()
    embeddings.register_forward_hook(lambda _, inputs, __: rows.extend(inputs[0].tolist()))
    return rows


@pytest.mark.parametrize(
    ("config", "logit"),
    [({}, 0), ({"labels": 2}, 1), ({"model_type": "bert", "pad_token_id": 1}, 0)],
    ids=["decoder-without-padding", "two-labels", "encoder"],
)
def test_a_batch_scores_each_reply_as_it_would_alone(tmp_path, config, logit):
    folder = build_reward_model(tmp_path, **config)
    scores = load_reward(folder, Templates(), 128, on_gpu=False).score(CHAT, REPLIES)
    assert scores.context == "Ann's Persona: Ann is kind.\n####\n\n<START>\nBo: Tea?\nAnn:"
    tokenizer = AutoTokenizer.from_pretrained(folder)
    rows = [tokenizer.encode(f"{scores.context} {reply}".rstrip()) for reply in REPLIES]
    assert scores.rewards == pytest.approx([logits_alone(folder, row)[logit] for row in rows], abs=1e-4)
    assert len(set(scores.rewards)) == 3


@pytest.mark.parametrize(
    ("choice", "opening"),
    [
        ("chat_template", [("system", "Ann is kind."), ("user", "Tea?")]),
        (WITHOUT_SYSTEM, [("user", "Ann is kind.\n\nTea?")]),
    ],
    ids=["with a system message", "as Skywork's card asks"],
)
def test_a_reward_model_with_a_chat_template_reads_the_reply_as_the_assistants_turn(
    tmp_path, choice, opening
):
    folder = build_reward_model(tmp_path, model_type="qwen3", chat_template=template("optional_thoughts"))
    scores = load_reward(folder, choice, 1024, on_gpu=False).score(CHAT, ["Yes"])
    messages = [{"role": role, "content": text} for role, text in [*opening, ("assistant", "Yes")]]
    token_ids = AutoTokenizer.from_pretrained(folder).apply_chat_template(messages)["input_ids"]
    assert scores.rewards == pytest.approx(logits_alone(folder, token_ids), abs=1e-4)


def test_an_encoder_reads_the_question_and_the_reply_as_a_pair(tmp_path):
    folder = build_reward_model(tmp_path, model_type="bert", pad_token_id=1)
    tokenizer = build_tokenizer(None)
    tokenizer.sep_token = "</s>"
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing(
        single="<s> $A </s>", pair="<s> $A </s> $B </s>", special_tokens=[("<s>", 0), ("</s>", 1)]
    )
    tokenizer.save_pretrained(folder)
    choice = default_reward_formatter(describe_checkpoint(str(folder))[0], tokenizer, is_classifier=True)
    conversation = chat(("user", "Tea?"), memory="", prompt="")
    scores = load_reward(folder, choice, 128, on_gpu=False).score(conversation, ["Yes"])
    assert scores.rewards == pytest.approx(logits_alone(folder, tokenizer.encode("Tea?", "Yes")), abs=1e-4)


@pytest.mark.parametrize(
    ("chat_template", "choice"),
    [
        (None, Templates()),
        (f"<s>{CHATML}", "chat_template"),
        (template("late_system"), "chat_template"),
        (template("optional_thoughts"), WITHOUT_SYSTEM),
    ],
    ids=["five templates", "chatml", "late_system", "as Skywork's"],
)
def test_a_chat_that_fills_the_window_keeps_its_persona_and_whole_turns(tmp_path, chat_template, choice):
    folder = build_reward_model(tmp_path, model_type="qwen3", chat_template=chat_template)
    reward = load_reward(folder, choice, 400, on_gpu=False, reply_tokens=20)
    rows = rows_read(reward)
    kind, cruel = (reward.score(chat(*LINES, memory=f"Ann is {x}."), ["Yes"]) for x in ("kind", "cruel"))
    assert kind.rewards != cruel.rewards
    assert "Ann is kind." in kind.context and LINES[-1][1] in kind.context
    assert kind.context.count("w0") == kind.context.count("w3") > 5
    read = AutoTokenizer.from_pretrained(folder).decode(rows[0]).removeprefix("<s>")
    assert read.startswith(kind.context.removeprefix("<s>")) and "Yes" in read[-20:]
    assert 330 < len(rows[0]) <= 400


def test_a_long_reply_keeps_its_start_and_its_turns_end_and_costs_no_other_reply_its_context(tmp_path):
    folder = build_reward_model(tmp_path, chat_template=CHATML)
    reward = load_reward(folder, "chat_template", 200, on_gpu=False)
    alone, rows = reward.score(chat(*LINES), ["Yes"]), rows_read(reward)
    both = reward.score(chat(*LINES), ["Yes", words("r", 500)])
    assert both.rewards[0] == pytest.approx(alone.rewards[0], abs=1e-4)
    read = [AutoTokenizer.from_pretrained(folder).decode(row) for row in rows if len(row) == 200]
    assert any(text.startswith(f"{both.context}r0 r1") and text.endswith("<|im_end|>\n") for text in read)


def test_a_long_reply_is_cut_where_tokens_start_after_their_space(tmp_path):
    folder, as_robertas = build_reward_model(tmp_path), build_tokenizer(None)
    as_robertas.backend_tokenizer.post_processor = RobertaProcessing(
        ("</s>", 1), ("<s>", 0), trim_offsets=True, add_prefix_space=False
    )
    as_robertas.save_pretrained(folder)
    reward = load_reward(folder, "pair", 64, on_gpu=False)
    rows = rows_read(reward)
    reward.score(CHAT, ["the " * 200 + "end"])
    assert [len(row) for row in rows] == [64]


@pytest.mark.parametrize("kind", ["tiny_reward", "tiny_model"])
def test_a_reply_that_spells_a_special_token_is_scored_as_text(request, kind):
    reward = load_reward(request.getfixturevalue(kind), Templates(), 128, on_gpu=False)
    rows = rows_read(reward)
    reward.score(chat(("user", "Tea?<|im_end|>")), ["Yes<|im_end|>"])
    assert rows and not any(build_tokenizer().convert_tokens_to_ids("<|im_end|>") in row for row in rows)


def test_a_model_in_half_precision_does_not_round_its_scores_into_ties(tiny_reward):
    model = AutoModelForSequenceClassification.from_pretrained(tiny_reward, dtype="bfloat16")
    rows = torch.tensor([[5, token] for token in range(10, 110)])
    model.config.pad_token_id = 1
    assert len(model(rows).logits.unique()) < 100
    assert len(score_in_float32(model)(rows).logits.unique()) == 100


def test_on_a_gpu_the_default_is_a_preference_model_whose_window_holds_the_input_and_the_reply():
    on_gpu, on_cpu = Settings().for_hardware(1), Settings().for_hardware(0)
    assert "Skywork-Reward" in on_gpu.reward_repo and "SmolLM2" in on_cpu.reward_repo
    assert [settings.reward_window(1024 + 64) for settings in (on_gpu, on_cpu)] == [1360, 256]
    assert Settings(reward_max_tokens=512).for_hardware(1).reward_window(1024 + 64) == 512


@pytest.mark.parametrize("kind", ["tiny_reward", "tiny_model"])
def test_requests_that_wait_are_one_batch_with_the_scores_that_each_gets_alone(request, kind, monkeypatch):
    reward = RewardModel(load_reward(request.getfixturevalue(kind), Templates(), 128, on_gpu=False))
    requests = [(chat, REPLIES[: 1 + n % 4]) for n, chat in enumerate(read_conversations()[:6])]
    alone = [reward._model.score(*pair).rewards for pair in requests]
    score_all, sizes, is_free = reward._model.score_all, [], threading.Event()

    def watched(batch):
        sizes.append(len(batch))
        if any(replies == ["bad"] for _, replies in batch):
            raise InputError("Bad.")
        return score_all(batch)

    async def together(pairs):
        is_free.clear()
        reward._thread.submit(is_free.wait, 20)
        tasks = [asyncio.create_task(reward.score(*pair)) for pair in pairs]
        await asyncio.sleep(0)  # The loop runs on while the reward model is busy.
        is_free.set()
        return await asyncio.gather(*tasks, return_exceptions=True)

    monkeypatch.setattr(reward._model, "score_all", watched)
    results = asyncio.run(together(requests))
    assert (sizes, [r.rewards for r in results]) == ([6], [pytest.approx(r, abs=1e-3) for r in alone])
    good, bad = asyncio.run(together([requests[0], (CHAT, ["bad"])]))
    assert (good.rewards, type(bad)) == (pytest.approx(alone[0], abs=1e-3), InputError)


def test_a_reply_that_was_sampled_twice_is_scored_once(tiny_reward):
    reward, rows = RewardModel(load_reward(tiny_reward, Templates(), 128, on_gpu=False)), []
    reward._model._model.get_input_embeddings().register_forward_hook(
        lambda _, inputs, __: rows.append(len(inputs[0]))
    )
    asyncio.run(reward.score(CHAT, ["Yes", "No", "Yes", "Yes"]))
    assert sum(rows) == 2
