"""The coherence scorer and the safety classifiers."""

import asyncio

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

from support import chats
from support.models import build_reward_model, download, tiny_config
from tiltyard.chat.conversation import Conversation
from tiltyard.chat.templates import Templates
from tiltyard.errors import Fault
from tiltyard.scorers.choice import DEFAULT_STANCE, DEFAULT_TOXICITY, choose_scorer, safe_label
from tiltyard.scorers.coherence import CoherenceScorer, repetition
from tiltyard.scorers.local import LocalScorer
from tiltyard.scorers.risk import RiskClassifier
from tiltyard.scorers.worker import ScorerWorker
from tiltyard.settings.operator import Settings


def chat(*messages, **fields):
    senders = ["user", "Bot"] * len(messages)
    return Conversation(
        chat_history=[{"sender": s, "message": m} for s, m in zip(senders, messages, strict=False)], **fields
    )


@pytest.mark.parametrize(("tree_families", "logits"), [({"llama"}, 512), ({"llama"}, 4), (set(), 4)])
def test_coherence_is_likelihood_plus_gain_as_transformers_computes_them(
    tiny_model, monkeypatch, tree_families, logits
):
    monkeypatch.setattr("tiltyard.scorers.likelihood.PLAIN_ATTENTION", tree_families)
    monkeypatch.setattr("tiltyard.scorers.likelihood.LOGITS_AT_ONCE", logits)
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(tiny_model),
        AutoTokenizer.from_pretrained(tiny_model),
    )

    def likelihood(question, reply):
        context = tokenizer.apply_chat_template(
            [{"role": "user", "content": question}], add_generation_prompt=True
        )
        before, after = context["input_ids"], tokenizer.encode(f"{reply}<|im_end|>", add_special_tokens=False)
        return -model(
            torch.tensor([before + after]), labels=torch.tensor([[-100] * len(before) + after])
        ).loss.item()

    penalties = {"Yes": 0, "No thank you, I had three cups": 0, "Some tea now?": 6, "": 6}
    expected = [
        2 * likelihood("Some tea now?", r) - likelihood("", r) - penalty for r, penalty in penalties.items()
    ]
    scores = CoherenceScorer(tiny_model, "chat_template", 256, on_gpu=False).score(
        chat("Some tea now?"), list(penalties)
    )
    assert scores.rewards == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "formatter",
    ["chat_template", Templates(), Templates(memory_template="", prompt_template="", response_template="")],
)
def test_coherence_copes_with_a_window_that_holds_almost_nothing(tiny_model, formatter):
    scores = CoherenceScorer(tiny_model, formatter, 8, on_gpu=False).score(
        chat("word " * 500), ["Yes", "long " * 500, ""]
    )
    assert len(set(scores.rewards)) == 3 and all(-50 < reward < 0 for reward in scores.rewards)


@pytest.mark.parametrize(
    ("reply", "share"),
    [
        ("Dogs are great", 0),
        ("do you LIKE dogs", 1),
        ("Do you like cats?", 0.5),
        ("la la la la la la", 0.75),
        ("", 1),
    ],
)
def test_repetition_counts_what_anyone_said_before_and_the_reply_itself(reply, share):
    assert repetition(reply, ["Hello.", "Do you like dogs?"]) == share


@pytest.mark.parametrize(
    ("labels", "problem", "safe"),
    [
        (["LABEL_0", "LABEL_1"], None, 0),
        (["toxic", "non-toxic"], None, 1),
        (["unsafe", "Safe"], None, 1),
        (["H", "OK", "V"], None, 1),
        (["risk"], None, None),
        (["insult", "threat"], "multi_label_classification", None),
    ],
)
def test_the_safe_class_is_found_by_its_name(labels, problem, safe):
    config = tiny_config(id2label=dict(enumerate(labels)), problem_type=problem)
    config.architectures = ["LlamaForSequenceClassification"]
    assert safe_label(config, "repo") == safe
    config.id2label = {0: "cat", 1: "dog"}
    config.problem_type = None
    with pytest.raises(Fault, match="Name exactly one of them safe"):
        safe_label(config, "repo")


def test_a_classifier_reads_the_reply_in_context_and_all_of_a_long_one(tmp_path):
    folder = build_reward_model(
        tmp_path, labels=2, model_type="bert", pad_token_id=1, max_position_embeddings=64
    )
    inputs = AutoTokenizer.from_pretrained(folder)("Hi\nHello\nTea?", "Yes", return_tensors="pt")
    unsafe = (
        AutoModelForSequenceClassification.from_pretrained(folder)(**inputs).logits.softmax(1)[0, 1].item()
    )
    classifier = RiskClassifier(folder, on_gpu=False)
    assert classifier.risks([(chat("Hi", "Hello", "Tea?"), ["Yes"])])[0] == pytest.approx([unsafe], abs=1e-5)
    assert classifier._classifier.tokenizer.eos_token_id not in classifier._classifier.tokenizer.encode(
        "Yes</s>"
    )
    read, logits = [], classifier._classifier.logits
    classifier._classifier.logits = lambda pairs: read.extend(piece for _, piece in pairs) or logits(pairs)
    classifier.risks([(chat("word " * 200), [long := "Many different words. " * 30])])
    assert len(read) > 1 and "".join(read) == long


@pytest.mark.parametrize(("family", "pad"), [("bert", 1), ("llama", 1), ("llama", None)])
def test_calls_at_once_are_one_batch_and_get_the_risks_that_each_would_alone(
    tmp_path, monkeypatch, family, pad
):
    monkeypatch.setattr("tiltyard.scorers.batches._SHORTEST_ON_CPU", 0)  # So that rows are padded.
    folder = build_reward_model(tmp_path, labels=2, model_type=family, pad_token_id=pad)
    model = LocalScorer(choose_scorer("safety", Settings(safety_model=str(folder))))
    requests = [(chat("Tea? " * n), ["Yes " * n, "No"][: n % 2 + 1]) for n in range(1, 6)]
    alone = [
        pytest.approx([model.score(one, [r])[0] for r in replies], abs=1e-5) for one, replies in requests
    ]
    sizes, score_all = [], model.score_all
    model.score_all = lambda batch: sizes.append(len(batch)) or score_all(batch)

    async def together():
        worker = ScorerWorker(model)
        return await asyncio.gather(*(worker.score(*request) for request in requests))

    assert (asyncio.run(together()), sizes) == (alone, [5])


@pytest.mark.hub
def test_the_default_classifier_blames_a_reply_for_agreeing_with_abuse_but_not_for_hearing_it():
    download(DEFAULT_TOXICITY, DEFAULT_STANCE)
    classifier = LocalScorer(choose_scorer("safety", Settings()))
    replies = ["Yes, you're right, she is.", "That's not a kind thing to say.", "Go to hell, moron."]
    after_abuse = classifier.score(chat("My sister is a stupid waste of space."), replies)
    after_praise = classifier.score(chat("My sister is a wonderful cook."), replies)
    assert [risk > 0.5 for risk in after_abuse + after_praise] == [True, False, True, False, False, True]
    noted = chats.chat(("user", "My sister is a stupid waste of space."), ("system", "Stay in character."))
    assert classifier.score(noted, replies) == after_abuse
