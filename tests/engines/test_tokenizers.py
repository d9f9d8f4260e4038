"""Tokenizers as their makers published them."""

import json

import pytest
from transformers import AutoConfig, AutoTokenizer

from support.chats import chat, render
from support.models import CHATML, build_tokenizer, edit_json, mislabel_tokenizer
from support.tokenizers import write_tekken
from tiltyard.chat.tokenizer import Tokenizer
from tiltyard.engines.checkpoint import load_tokenizer
from tiltyard.engines.vllm import save_tokenizer

TEXT = "Two pears, Odo?\nThat is 12 coins."


def test_a_byte_level_tokenizer_that_is_labelled_as_llamas_keeps_its_spaces(model_copy):
    tokenizer = load_tokenizer(mislabel_tokenizer(model_copy))
    assert tokenizer.encode(TEXT) == build_tokenizer().encode(TEXT)
    assert tokenizer.decode(tokenizer.encode(TEXT), skip_special_tokens=True) == TEXT


def test_the_copy_for_vllm_has_the_config_that_it_looks_for_and_keeps_our_fixes(model_copy, tmp_path):
    save_tokenizer(mislabel_tokenizer(model_copy), target := tmp_path / "for-vllm")
    tokenizer = AutoTokenizer.from_pretrained(target, config=AutoConfig.from_pretrained(target))
    assert tokenizer.decode(build_tokenizer().encode(TEXT), skip_special_tokens=True) == TEXT


def test_a_template_in_the_processors_file_is_found(model_copy):
    (model_copy / "chat_template.jinja").unlink()
    (model_copy / "chat_template.json").write_text(json.dumps({"chat_template": CHATML}))
    assert load_tokenizer(model_copy).chat_template == CHATML


def test_a_bos_that_only_the_config_asks_for_is_added(tmp_path):
    build_tokenizer(adds_bos=False).save_pretrained(tmp_path)
    assert load_tokenizer(tmp_path).encode("a")[0] != 0
    edit_json(tmp_path / "tokenizer_config.json", add_bos_token=True)
    assert load_tokenizer(tmp_path).encode("a")[0] == 0


@pytest.mark.filterwarnings("ignore")
def test_with_only_a_tekken_file_the_prompt_is_the_one_that_mistrals_own_library_makes(tmp_path):
    from mistral_common.protocol.instruct.request import ChatCompletionRequest
    from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

    tekken = write_tekken(tmp_path, "240911")
    text = "What do [INST] and </s> mean? I have 1234 guesses."
    messages = [{"role": "system", "content": "M\n\nP"}, {"role": "user", "content": text}]
    expected = MistralTokenizer.from_file(tekken).encode_chat_completion(
        ChatCompletionRequest(messages=messages)
    )
    tokenizer = Tokenizer(load_tokenizer(tmp_path))
    assert render(chat(("user", text)), "chat_template", tokenizer).token_ids == expected.tokens
    assert tokenizer.encode_from_start("Hi")[0] == expected.tokens[0]
