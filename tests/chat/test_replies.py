import math

import pytest

from support.chats import pretrained_copy
from tiltyard.chat.reply import best_index
from tiltyard.chat.stop_words import StopWords
from tiltyard.chat.tokenizer import Tokenizer
from tiltyard.errors import Fault


@pytest.mark.parametrize(
    ("words", "sampled", "reply", "capped"),
    [
        (["\n"], " Hello there\nYou: hi", "Hello there", False),
        (["\n"], "\n", "", False),
        (["####", "You:"], "Hi You: a ####", "Hi", False),
        (["<|im_end|>"], "Hi<|im_end|>", "Hi", False),
        (["<|im_end|>\n"], "Hi<|im_end|>", "Hi", False),
        ([], "Hi</s>", "Hi", False),
        ([], "Hi<|im_end|>", "Hi", True),
        (["\n"], "It was a", "It was a", True),
    ],
)
def test_a_reply_ends_before_its_first_stop(tokenizer, words, sampled, reply, capped):
    stops, token_ids = StopWords(words, [1], tokenizer), tokenizer.encode(sampled)
    candidate = stops.candidate(token_ids)
    assert (candidate.text, candidate.was_capped, stops.reached(token_ids)) == (reply, capped, not capped)


CHANNELS = ["<|channel|>", "<|message|>", "<|start|>"]


@pytest.mark.parametrize(
    ("tokens", "sampled", "reply"),
    [
        ([], "<think>Hm.</think> Yes.", "Yes."),
        ([], "<think>Hm, a", ""),
        (["<think>", "</think>"], "Hm.</think>Yes.", "Yes."),
        (["[THINK]", "[/THINK]"], "[THINK]Hm.[/THINK]Yes.</s>", "Yes."),
        (["[THINK]", "[/THINK]"], "[THINK]Hm.", ""),
        (
            CHANNELS,
            "<|channel|>analysis<|message|>Hm.<|start|>assistant<|channel|>final<|message|>Yes.",
            "Yes.",
        ),
        (CHANNELS, "<|channel|>analysis<|message|>Hm.", ""),
    ],
)
def test_reasoning_is_never_the_reply(tokens, sampled, reply):
    pretrained = pretrained_copy()
    pretrained.add_tokens(tokens, special_tokens=True)
    tokenizer = Tokenizer(pretrained)
    candidate = StopWords([], [1], tokenizer).candidate(tokenizer.encode(sampled))
    assert (candidate.text, candidate.only_reasoned) == (reply, not reply)


def test_the_first_candidate_wins_a_tie_for_the_highest_reward():
    assert best_index([-3.0, -1.0, -1.0, -2.0]) == 1


def test_a_reward_that_is_not_a_number_never_picks_a_reply():
    with pytest.raises(Fault, match="not a number"):
        best_index([math.nan, 1.0])
