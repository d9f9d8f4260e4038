"""Small tokenizers of each kind that models use, which treat the joins between texts differently."""

import json
import tempfile
from functools import cache
from importlib.resources import files
from pathlib import Path

from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

from support.chats import pretrained_copy
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.engines.checkpoint import load_tokenizer

KINDS = ("byte-level", "sentencepiece", "across words", "wordpiece", "tekken")
_SPECIAL = ["<s>", "</s>", "<|im_start|>", AddedToken("<|im_end|>", lstrip=True, rstrip=True), "<unk>"]


def write_tekken(folder, date="240718"):
    """A published file, by default Mistral-Nemo's, with its first 4,000 tokens: that is still a BPE."""
    published = json.loads((files("mistral_common") / f"data/tekken_{date}.json").read_bytes())
    published["vocab"] = published["vocab"][:4000]
    special_tokens = published["config"]["default_num_special_tokens"]
    published["config"] |= {"num_vocab_tokens": 4000, "default_vocab_size": 4000 + special_tokens}
    (path := Path(folder, "tekken.json")).write_text(json.dumps(published))
    return path


@cache
def pretrained_of(kind):
    """A transformers tokenizer. Copy it before changing it."""
    if kind == "byte-level":
        return pretrained_copy()
    if kind == "tekken":
        with tempfile.TemporaryDirectory() as folder:
            return load_tokenizer(write_tekken(folder).parent)
    options = {"vocab_size": 600, "special_tokens": _SPECIAL, "show_progress": False}
    if kind == "wordpiece":
        tokenizer, trainer = Tokenizer(models.WordPiece(unk_token="<unk>")), trainers.WordPieceTrainer
        tokenizer.normalizer = normalizers.BertNormalizer()
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    else:
        tokenizer, trainer = Tokenizer(models.BPE(unk_token="<unk>")), trainers.BpeTrainer
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(split=kind == "sentencepiece")
    messages = (m.message for chat in read_conversations() for m in chat.chat_history)
    tokenizer.train_from_iterator(messages, trainer(**options))
    if kind != "wordpiece":  # As in Llama 2: a text is one word, with a space before it.
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A", pair="<s> $A </s> $B:1 </s>:1", special_tokens=[("<s>", 0), ("</s>", 1)]
    )
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>")
