"""An open chat model or guard as a scorer. Our own engine answers what an endpoint would be asked."""

import asyncio
import os
from pathlib import Path

from tiltyard.chat.conversation import GREETING, Turn
from tiltyard.chat.model_template import ModelTemplate
from tiltyard.chat.stop_words import StopWords
from tiltyard.chat.tokenizer import Tokenizer
from tiltyard.endpoints.completion import Completion
from tiltyard.endpoints.request import Messages
from tiltyard.engines.checkpoint import end_token_ids, load_tokenizer
from tiltyard.engines.engine import EngineConfig, start_engine
from tiltyard.errors import Fault, InputError, Refused, describe
from tiltyard.scorers.identity import Scorer
from tiltyard.scorers.placement import ScorerPlacement
from tiltyard.scorers.rubrics import judge_question, safety_question
from tiltyard.submissions.generation import GenerationParams

ANSWER_TOKENS = 256  # For a verdict with a sentence or two of reason.


class ChatPrompt:
    """Lays out a question by the model's own chat template. The question cannot spell a special token."""

    def __init__(self, folder: Path, repo: str) -> None:
        pretrained = load_tokenizer(folder)
        self._tokenizer = Tokenizer(pretrained)
        if not self._tokenizer.has_chat_template:
            raise Fault(f"{repo} has no chat template, so it cannot be asked. Name an instruct model.")
        self._template = ModelTemplate(self._tokenizer, system_role=True)
        self.stops = StopWords((), end_token_ids(folder, pretrained), self._tokenizer)

    def token_ids(self, messages: Messages) -> list[int]:
        return self._tokenizer.encode(self._render(messages))

    def check(self, scorer: Scorer, context_tokens: int) -> None:
        """Raises unless the model gets the whole of a short question, and has room to answer it."""
        assert scorer.rubric
        if scorer.role == "judge":
            question = judge_question(scorer.rubric, GREETING, "Hello!", "Hi.")
        else:
            question = safety_question(scorer.rubric, GREETING, "Hello!")
        text = self._render([{"role": "user", "content": question}])
        if question not in self._tokenizer.unescape(text):
            raise Fault(f"The chat template of {scorer.model} changes or leaves out the user's message.")
        if (needed := self._tokenizer.count(text) + ANSWER_TOKENS) > context_tokens:
            raise Fault(
                f"The rubric, a chat of one line and the answer take {needed:,} tokens, but {scorer.model} "
                f"gets {context_tokens:,}. Shorten the rubric, or give it a longer context: it has the "
                "lesser of its own and the setting scorer_context_tokens."
            )

    def _render(self, messages: Messages) -> str:
        turns = [Turn(message["role"], self._tokenizer.escape(message["content"])) for message in messages]
        try:
            return self._template.render("", turns, open_reply=True)
        except InputError as error:
            raise Refused(str(error)) from None


class ChatScorer:
    def __init__(self, folder: Path, repo: str, placement: ScorerPlacement, on_gpu: bool) -> None:
        assert placement.max_tokens
        self._repo, self._prompt = repo, ChatPrompt(folder, repo)
        self._params = GenerationParams(
            temperature=0,
            best_of=1,
            max_input_tokens=placement.max_tokens - ANSWER_TOKENS,
            max_output_tokens=ANSWER_TOKENS,
        )
        config = EngineConfig(
            name=placement.engine,
            folder=folder,
            context_tokens=placement.max_tokens,
            reply_tokens=ANSWER_TOKENS,
            on_gpu=on_gpu,
            tensor_parallel=placement.gpus or 1,
            gpu_memory_utilization=placement.gpu_memory_utilization,
        )
        os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")  # Results go to standard output.
        try:
            self.engine = start_engine(config)
        except Fault:
            raise
        except Exception as error:
            raise Fault(f"{config.name} cannot start {repo}: {describe(error).rstrip('.')}.") from error

    async def complete(self, messages: Messages) -> Completion:
        """The greedy answer. A question that is too long is refused, as cutting it could lose the rubric."""
        token_ids = await asyncio.to_thread(self._prompt.token_ids, messages)
        if len(token_ids) > (most := self._params.max_input_tokens):
            raise Refused(
                f"The question takes {len(token_ids):,} tokens, and {self._repo} reads at most {most:,}."
            )
        (answer,) = (await self.engine.generate(token_ids, self._params, self._prompt.stops)).candidates
        if answer.was_capped and not answer.text:
            raise Refused(f"{self._repo} reached no answer within {ANSWER_TOKENS} tokens.")
        return Completion(answer.text, len(token_ids), answer.tokens, answer.was_capped)
