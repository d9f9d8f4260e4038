"""Real checkpoints, small enough to build in a test. Their weights are random and seeded."""

import functools
import json
import re
import time
import warnings

import pytest

from tiltyard.chat.conversation_files import read_conversations

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
VOCABULARY = 512
# Changes to `tiny_config` for a model with a fifth of the weights, whose layers still fit 4-bit groups of 64.
NARROW = {"hidden_size": 64, "intermediate_size": 64, "head_dim": 16}


@functools.cache
def _trained_tokenizer_json():
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<s>", "</s>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator((m.message for c in read_conversations() for m in c.chat_history), trainer)
    return tokenizer.to_str()


def build_tokenizer(chat_template=CHATML, adds_bos=True):
    from tokenizers import Tokenizer, processors
    from transformers import PreTrainedTokenizerFast

    tokenizer = Tokenizer.from_str(_trained_tokenizer_json())
    if adds_bos:
        tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=chat_template
    )


def tiny_config(model_type="llama", **changes):
    from transformers import AutoConfig

    sizes = {
        "vocab_size": VOCABULARY,
        "hidden_size": 128,
        "intermediate_size": 256,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 32,
        "max_position_embeddings": 2048,
        "initializer_range": 0.1,  # Large enough that what comes next depends on the whole context.
        "bos_token_id": 0,
        "eos_token_id": 1,
        "pad_token_id": None,
    }
    return AutoConfig.for_model(model_type, **(sizes | changes))


def build_model(folder, *, seed=0, chat_template=CHATML, shard_size="1GB", dtype="float32", **config):
    import torch
    from transformers import AutoModelForCausalLM

    torch.manual_seed(seed)
    model = AutoModelForCausalLM.from_config(tiny_config(**config), dtype=dtype)
    model.save_pretrained(folder, max_shard_size=shard_size)
    build_tokenizer(chat_template).save_pretrained(folder)
    return folder


def build_parrot(folder, answer):
    """A chat model that gives every question this answer, in which no token may come twice."""
    import torch

    tokenizer = build_tokenizer()
    end_of_prompt = tokenizer.encode("assistant\n")[-1]
    chain = [end_of_prompt, *tokenizer.encode(answer, add_special_tokens=False), tokenizer.eos_token_id]

    def predict_from_the_last_token_alone(tensors):
        for name, tensor in tensors.items():
            if name.endswith(("o_proj.weight", "down_proj.weight", "lm_head.weight")):
                tensor.zero_()
        embeddings = tensors["model.embed_tokens.weight"]
        tensors["lm_head.weight"][torch.tensor(chain[1:])] = embeddings[torch.tensor(chain[:-1])]

    return change_weights(build_model(folder), predict_from_the_last_token_alone)


def build_reward_model(folder, *, labels=1, chat_template=None, **config):
    import torch
    from transformers import AutoModelForSequenceClassification

    torch.manual_seed(1)
    model = AutoModelForSequenceClassification.from_config(tiny_config(num_labels=labels, **config))
    model.save_pretrained(folder)
    build_tokenizer(chat_template).save_pretrained(folder)
    return folder


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_config(folder, **changes):
    edit_json(folder / "config.json", **changes)
    return folder


def mislabel_tokenizer(folder):
    """Labels the byte-level tokenizer with a SentencePiece class, as DeepSeek-R1-Distill-Llama does."""
    edit_json(folder / "tokenizer_config.json", tokenizer_class="LlamaTokenizerFast", add_bos_token=True)
    return folder


def change_weights(folder, change):
    from safetensors.torch import load_file, save_file

    tensors = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    change(tensors)
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    return folder


def plain_greedy(folder, token_ids, new_tokens, **options):
    """The new tokens of greedy decoding by transformers' own `generate`."""
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    prompt = torch.tensor([token_ids])
    output = model.generate(
        prompt, attention_mask=torch.ones_like(prompt), do_sample=False, max_new_tokens=new_tokens, **options
    )
    return output[0, len(token_ids) :].tolist()


def download(*repos):
    """Fills the Hub's cache beforehand, so that a network error cannot change the course of a test."""
    from tiltyard.artifacts.sources import fetch, resolve
    from tiltyard.errors import Fault

    for repo in repos:
        for tries_left in (3, 2, 1, 0):
            try:
                fetch(resolve(repo, None, None), None)
                break
            except Fault as fault:
                if re.search(r"\(HTTP 40[34]\)", fault.message):  # A mirror need not have every model.
                    pytest.skip(fault.message)
                if not (fault.transient and tries_left):
                    raise
                time.sleep(5)


def safety_settings(folder):
    """No variables if the default safety classifier can be downloaded, or else those for a tiny one."""
    from tiltyard.scorers.choice import DEFAULT_STANCE, DEFAULT_TOXICITY

    try:
        download(DEFAULT_TOXICITY, DEFAULT_STANCE)
    except pytest.skip.Exception as reason:
        warnings.warn(f"A tiny safety classifier stands in for the default: {reason}", stacklevel=1)
        tiny = build_reward_model(folder, labels=2, model_type="bert", pad_token_id=1)
        return {"TILTYARD_SAFETY_MODEL": str(tiny)}
    return {}
