"""The GPU benchmark's models and chats are what it says they are."""

from itertools import islice, pairwise

import pytest
import torch
from transformers import AutoModelForCausalLM

from chats import Chats
from random_models import model_outline, nemo_tokenizer, one_token_words, reward_outline, write_model
from rerank import SlidingWindow
from shapes import NEMO, TINY
from tiltyard.artifacts.sources import resolve
from tiltyard.chat.conversation import Conversation
from tiltyard.chat.formatter import make_formatter
from tiltyard.chat.templates import ChatTemplate
from tiltyard.chat.tokenizer import Tokenizer
from tiltyard.chat.truncation import truncate
from tiltyard.engines.checkpoint import load_model, load_tokenizer, quantization_config
from tiltyard.engines.weights import open_folder
from tiltyard.quantization.architecture import read_architecture
from tiltyard.quantization.convert import convert
from tiltyard.quantization.original import open_original
from tiltyard.quantization.recipes import Recipe


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("random")
    write_model(TINY.model, nemo_tokenizer(TINY.model.vocab_size), folder)
    return folder


@pytest.fixture
def words(model):
    return one_token_words(load_tokenizer(model))


@pytest.fixture
def chats(words):
    return Chats(list(words), NEMO.input_tokens, NEMO.output_tokens)


def test_the_shapes_have_the_parameters_of_the_real_models():
    assert model_outline(NEMO.model).num_parameters() == 12_247_782_400
    assert reward_outline(NEMO.reward).num_parameters() == 596_049_920 + 1024  # Qwen3-0.6B, and a head.


def test_the_checkpoint_has_the_form_that_our_quantizer_writes(model, tmp_path):
    dense, quantized = tmp_path / "dense", tmp_path / "quantized"
    AutoModelForCausalLM.from_config(model_outline(TINY.model).config, dtype="bfloat16").save_pretrained(
        dense
    )
    load_tokenizer(model).save_pretrained(dense)
    source = resolve(str(dense), None, None)
    with open_original(source, [dense], tmp_path) as original:
        convert(
            Recipe.of(source, "fp8", read_architecture(dense, "dense").ignore), original, quantized, "cpu"
        )

    def tensors(folder):
        return {name: (one.read().dtype, one.read().shape) for name, one in open_folder(folder).items()}

    assert tensors(model) == tensors(quantized)
    ours, real = quantization_config(model), quantization_config(quantized)
    assert set(ours.pop("ignore")) <= set(real["ignore"])
    assert ours == {key: real[key] for key in ours}


def test_the_model_has_only_words_to_choose_from(model, words):
    prompt = torch.tensor([list(words.values())[:64]])
    logits = load_model(AutoModelForCausalLM, model, "float32", False)(prompt).logits
    assert logits.isfinite().all()
    assert set(logits.topk(40).indices.flatten().tolist()) <= set(words.values())


def test_a_new_prompt_fills_the_window_and_shares_no_cache_block_with_another(model, chats):
    tokenizer, baseline = Tokenizer(load_tokenizer(model)), SlidingWindow(str(model), 1024)
    formatter = make_formatter(ChatTemplate(name="chat_template", truncation_step=0.3), tokenizer)
    starts, lengths = set(), []
    for chat in [chat for _ in ("one side", "another") for chat in islice(chats.new_prompts(0), 3)]:
        ours = truncate(Conversation.model_validate(chat), formatter, tokenizer, 1024)
        messages, token_ids = baseline.fit(chat)
        assert not ours.was_cut and len(messages) == 1 + len(chat["chat_history"])
        assert 1010 < len(ours.token_ids) <= 1024 and 1010 < len(token_ids) <= 1024
        starts.add(tuple(token_ids[:16]))
        lengths.append([len(message["content"].split()) for message in messages])
    assert len(starts) == 6
    assert lengths[:3] == lengths[3:]


def test_a_long_chat_grows_by_a_turn_and_the_baseline_keeps_all_the_turns_that_fit(model, chats):
    turns, baseline = list(islice(chats.long_chat(0), 6)), SlidingWindow(str(model), 1024)
    for before, after in pairwise(turns):
        assert after["chat_history"][:-2] == before["chat_history"]
    for chat in turns:
        messages, token_ids = baseline.fit(chat)
        dropped = chat["chat_history"][: 1 - len(messages)]
        last_turn_dropped = sum(len(message["message"].split()) for message in dropped[-2:]) + 3
        assert len(token_ids) <= 1024 < len(token_ids) + last_turn_dropped
        assert messages[-1]["content"] == chat["chat_history"][-1]["message"]
