"""From a conversation to the best reply: format, sample, score, choose."""

import asyncio
import time
from collections.abc import Callable
from itertools import zip_longest
from typing import NamedTuple

from tiltyard.chat.conversation import GREETING, Conversation
from tiltyard.chat.formatter import Formatter, make_formatter
from tiltyard.chat.reply import Reply, ScoredCandidate, best_index
from tiltyard.chat.stop_words import StopWords
from tiltyard.chat.tokenizer import Tokenizer
from tiltyard.chat.truncation import truncate
from tiltyard.engines.checkpoint import end_token_ids, load_tokenizer
from tiltyard.engines.engine import start_engine
from tiltyard.errors import Fault, InputError
from tiltyard.scorers.reward import RewardModel, load_reward
from tiltyard.serving.config import ServingConfig, Variant
from tiltyard.settings.sections import with_headroom
from tiltyard.submissions.generation import GenerationParams


class _Prepared(NamedTuple):
    params: GenerationParams
    formatter: Formatter
    stops: StopWords


class Responder:
    """Holds both models, so that they are placed together and candidates are scored with no extra hop."""

    def __init__(
        self, config: ServingConfig, on_scored: Callable[[float], None] = lambda seconds: None
    ) -> None:
        self._on_scored = on_scored
        self._name = config.model_name
        self._on_gpu = config.engine.on_gpu
        folder = config.engine.folder
        pretrained = load_tokenizer(folder)
        self._tokenizer = Tokenizer(pretrained)
        self._end_token_ids = end_token_ids(folder, pretrained)
        variants = [own := Variant(params=config.params, formatter=config.formatter), *config.variants]
        formatters = {one: make_formatter(one, self._tokenizer) for one in {v.formatter for v in variants}}
        self._variants = {
            v.key: _Prepared(v.params, formatters[v.formatter], self._stop_words(v.params)) for v in variants
        }
        self._own = self._variants[own.key]
        # The reward model lives in the replica, so that candidates make no extra hop.
        # It is loaded first, because vLLM fills whatever GPU memory it finds free.
        self._reward, headroom = None, 0
        if reward := config.reward:
            reply_tokens = with_headroom(config.params.max_output_tokens)
            self._reward = RewardModel(
                load_reward(
                    reward.folder, reward.formatter, reward.max_tokens, config.engine.on_gpu, reply_tokens
                )
            )
            if self._on_gpu:
                # torch keeps this batch's memory. Batches of other shapes may not fit its blocks.
                headroom = self._reward.run_full_batch() // 2
        self.engine = start_engine(config.engine.model_copy(update={"headroom_bytes": headroom}))

    async def warm_up(self) -> None:
        """Runs both models, so that one that loads but cannot run fails here, not later as a lost replica."""
        full, formatter, stops = self._own
        brief = full.model_copy(update={"max_output_tokens": min(4, full.max_output_tokens)})
        greeting = truncate(GREETING, formatter, self._tokenizer, brief.max_input_tokens)
        for params in (brief, full):
            generation = await self.engine.generate(greeting.token_ids, params, stops)
            if not all(candidate.only_reasoned for candidate in generation.candidates):
                break
        else:
            raise Fault(
                "The model only reasons: it reaches no answer before a stop word or max_output_tokens. "
                "Use the formatter chat_template, or five templates whose response_template ends in "
                r'"<think>\n\n</think>\n\n". To let it reason, raise max_output_tokens and set '
                "stopping_words to []."
            )
        if self._reward:
            if self._on_gpu:  # On a CPU it would take seconds, and there is no hard limit to find.
                await asyncio.to_thread(self._reward.run_full_batch)
            best_index((await self._reward.score(GREETING, ["Hello."])).rewards)

    def _stop_words(self, params: GenerationParams) -> StopWords:
        return StopWords(params.stopping_words or (), self._end_token_ids, self._tokenizer)

    async def reply(
        self,
        conversation: Conversation,
        cache_salt: str | None = None,
        overrides: GenerationParams | None = None,
        variant: str | None = None,
    ) -> Reply:
        if variant and variant not in self._variants:
            raise Fault(f"{self._name} is not served with the variant {variant}.")
        own, formatter, stops = self._variants[variant] if variant else self._own
        budget = own.max_input_tokens
        model_input = await asyncio.to_thread(truncate, conversation, formatter, self._tokenizer, budget)
        if not model_input.token_ids:
            raise InputError("The formatter turns this conversation into no text at all.")
        params = own.changed(overrides, len(model_input.token_ids)) if overrides else own
        stops = self._stop_words(params) if overrides else stops
        generation = await self.engine.generate(model_input.token_ids, params, stops, cache_salt)
        candidates = generation.candidates
        texts = [candidate.text for candidate in candidates]
        scores, generated_at = None, time.perf_counter()
        if self._reward and own.candidates > 1:
            scores = await self._reward.score(conversation, texts)
            self._on_scored(time.perf_counter() - generated_at)
        chosen = candidates[best_index(scores.rewards) if scores else 0]
        return Reply(
            model_input=model_input.text,
            reward_input=scores.context if scores else None,
            model_output=chosen.text,
            model_name=self._name,
            candidates=tuple(
                ScoredCandidate(text=candidate.text, reward=reward, tokens=candidate.tokens)
                for candidate, reward in zip_longest(candidates, scores.rewards if scores else ())
            ),
            input_tokens=len(model_input.token_ids),
            output_tokens=chosen.tokens,
            input_cut=model_input.was_cut,
            reply_capped=chosen.was_capped,
            cached_tokens=generation.cached_tokens,
        )
