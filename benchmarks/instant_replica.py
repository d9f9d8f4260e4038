"""A replica whose engine and reward model take no time, so that all its work is Python's.

Usage: instant_replica.py PORT SERVING_CONFIG

It runs on whichever Tiltyard is on the path. The reward model's input is prepared as usual.
"""

import random
from typing import Any

import served
from tiltyard.engines.engine import Generation
from tiltyard.serving import chat

_SPECIAL_TOKENS = 1000  # At the start of Mistral-Nemo's vocabulary.


class InstantEngine:
    def __init__(self, config: object) -> None:
        self._draw = random.Random(0)

    async def generate(
        self, token_ids: list[int], params: Any, stops: Any, salt: object = None
    ) -> Generation:
        words = [token for token in token_ids if token >= _SPECIAL_TOKENS]
        replies = (self._draw.choices(words, k=params.max_output_tokens) for _ in range(params.candidates))
        return Generation(list(map(stops.candidate, replies)), 0)

    async def check_health(self) -> None:
        pass

    def shutdown(self) -> None:
        pass


class InstantChatModel(chat.ChatModel):
    async def __init__(self, *arguments: Any) -> None:  # type: ignore[misc]
        from transformers import Qwen3Model
        from transformers.modeling_outputs import BaseModelOutputWithPast

        from tiltyard.serving import responder

        def skip_the_layers(model: Any, input_ids: Any, **_: Any) -> BaseModelOutputWithPast:
            return BaseModelOutputWithPast(model.embed_tokens(input_ids))

        responder.start_engine, Qwen3Model.forward = InstantEngine, skip_the_layers
        await super().__init__(*arguments)


if __name__ == "__main__":
    chat.ChatModel = InstantChatModel
    served.main()
