import asyncio

import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from support.models import CHATML, build_reward_model
from tiltyard.chat.conversation import Conversation
from tiltyard.chat.templates import Templates
from tiltyard.scorers.reward import RewardModel

CHAT = Conversation(memory="A long persona. " * 20, chat_history=[{"sender": "user", "message": "Tea?"}])
CONTEXT = f"Bot's Persona: {CHAT.memory}\n####\n\n<START>\nYou: Tea?\nBot:"
REPLIES = ["Yes", "No thank you, I have had three cups", "Yes", ""]


def logits_alone(folder, token_ids):
    return (
        AutoModelForSequenceClassification.from_pretrained(folder)(torch.tensor([token_ids]))
        .logits[0]
        .tolist()
    )


@pytest.mark.parametrize(
    ("config", "logit"),
    [({}, 0), ({"labels": 2}, 1), ({"model_type": "bert", "pad_token_id": 1}, 0)],
    ids=["decoder-without-padding", "two-labels", "encoder"],
)
def test_a_batch_scores_each_reply_as_it_would_alone_at_the_end_of_the_window(tmp_path, config, logit):
    folder = build_reward_model(tmp_path, **config)
    scores = asyncio.run(RewardModel(folder, Templates(), 48, on_gpu=False).score(CHAT, REPLIES))
    tokenizer = AutoTokenizer.from_pretrained(folder)
    windows = [[0, *tokenizer.encode(f"{CONTEXT} {reply}".rstrip())[-47:]] for reply in REPLIES]
    assert scores.rewards == pytest.approx(
        [logits_alone(folder, window)[logit] for window in windows], abs=1e-4
    )
    assert len(set(scores.rewards)) == 3
    assert scores.context == CONTEXT


def test_the_bos_that_a_chat_template_writes_survives_the_cut(tmp_path):
    folder = build_reward_model(
        tmp_path, chat_template="<s>{% for m in messages %}{{ m.content }}|{% endfor %}"
    )
    scores = asyncio.run(RewardModel(folder, "chat_template", 16, on_gpu=False).score(CHAT, ["Yes"]))
    window = [0, *AutoTokenizer.from_pretrained(folder).encode(f"{CHAT.memory}|Tea?|Yes|")[-15:]]
    assert scores.rewards == pytest.approx(logits_alone(folder, window), abs=1e-4)


def test_a_reward_model_with_a_chat_template_reads_the_reply_as_the_assistants_turn(tmp_path):
    folder = build_reward_model(tmp_path, chat_template=CHATML)
    scores = asyncio.run(RewardModel(folder, "chat_template", 1024, on_gpu=False).score(CHAT, ["Yes"]))
    messages = [("system", CHAT.memory), ("user", "Tea?"), ("assistant", "Yes")]
    tokenizer = AutoTokenizer.from_pretrained(folder)
    token_ids = tokenizer.apply_chat_template([{"role": r, "content": c} for r, c in messages])["input_ids"]
    assert scores.rewards == pytest.approx(logits_alone(folder, token_ids), abs=1e-4)
