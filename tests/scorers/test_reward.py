import asyncio
import threading

import pytest
import torch
from tokenizers.processors import RobertaProcessing, TemplateProcessing
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from support.chats import chat, template, words
from support.models import CHATML, build_model, build_reward_model, build_tokenizer
from tiltyard.artifacts.sources import describe_checkpoint
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.chat.templates import ChatTemplate, Templates
from tiltyard.errors import Fault, InputError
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
    alone, replies = reward.score(chat(*LINES), ["Yes"]), ["Yes", words("r", 500)]
    both, rows = reward.score(chat(*LINES), replies), reward.prepare(chat(*LINES), replies).rows
    assert both.rewards[0] == pytest.approx(alone.rewards[0], abs=1e-4)
    read = [AutoTokenizer.from_pretrained(folder).decode(row) for row, _ in rows if len(row) == 200]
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
    reward = RewardModel(model := load_reward(request.getfixturevalue(kind), Templates(), 128, on_gpu=False))
    requests = [(chat, REPLIES[: 1 + n % 4]) for n, chat in enumerate(read_conversations()[:6])]
    alone = [model.score(*pair).rewards for pair in requests]
    run, sizes, is_free, bad = model.run, [], threading.Event(), model.prepare(CHAT, ["bad"])

    def watched(batch):
        sizes.append(len(batch))
        if bad in batch:
            raise InputError("Bad.")
        return run(batch)

    async def together(pairs):
        is_free.clear()
        reward._thread.submit(is_free.wait, 20)
        tasks = [asyncio.create_task(reward.score(*pair)) for pair in pairs]
        async with asyncio.timeout(20):  # Requests are prepared while the reward model is busy.
            while len(reward._waiting) < len(pairs):  # noqa: ASYNC110
                await asyncio.sleep(0.001)
        is_free.set()
        return await asyncio.gather(*tasks, return_exceptions=True)

    monkeypatch.setattr(model, "run", watched)
    results = asyncio.run(together(requests))
    assert (sizes, [r.rewards for r in results]) == ([6], [pytest.approx(r, abs=1e-3) for r in alone])
    good, failed = asyncio.run(together([requests[0], (CHAT, ["bad"])]))
    assert (good.rewards, type(failed)) == (pytest.approx(alone[0], abs=1e-3), InputError)


@pytest.mark.parametrize(
    "config", [{}, {"model_type": "bert", "pad_token_id": 1}], ids=["decoder", "encoder"]
)
def test_a_reply_that_was_sampled_twice_is_scored_once(tmp_path, config):
    reward = load_reward(build_reward_model(tmp_path, **config), Templates(), 128, on_gpu=False)
    rows = rows_read(reward)
    reward.score(CHAT, ["Yes", "No"])
    once, rows[:] = list(rows), []
    reward.score(CHAT, ["Yes", "No", "Yes", "Yes"])
    assert rows == once


@pytest.mark.parametrize(
    ("build", "config"),
    [
        (build_reward_model, {}),
        (build_reward_model, {"model_type": "bert", "pad_token_id": 1}),
        (build_model, {}),
        (build_model, {"model_type": "granite"}),
    ],
    ids=["decoder", "encoder", "coherence", "coherence with copied caches"],
)
def test_no_batch_is_larger_than_the_one_that_warms_up(tmp_path, build, config):
    reward, sizes = load_reward(build(tmp_path, **config), Templates(), 256, on_gpu=False), []
    reward._model.get_input_embeddings().register_forward_hook(
        lambda _, ids, __: sizes.append(ids[0].numel())
    )
    reward.run_full_batch()
    warm_up, sizes[:] = max(sizes), []
    replies = [words(f"r{number}w", 100) for number in range(16)]
    reward.score_all([(chat(*LINES[:length]), replies) for length in (2, 200)])
    assert warm_up / 2 < max(sizes) <= warm_up


def test_a_full_batch_that_does_not_fit_says_what_to_lower(tiny_reward, monkeypatch):
    def run_out_of_memory():
        raise torch.OutOfMemoryError

    model = load_reward(tiny_reward, Templates(), 128, on_gpu=False)
    monkeypatch.setattr(model, "run_full_batch", run_out_of_memory)
    with pytest.raises(Fault, match=r"too little GPU memory for a full batch\. Lower gpu_memory_utilization"):
        RewardModel(model).run_full_batch()
