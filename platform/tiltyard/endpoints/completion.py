"""What an endpoint answers."""

import json
from dataclasses import dataclass

from tiltyard.chat.reply import Reply, ScoredCandidate


@dataclass(frozen=True)
class Completion:
    text: str
    input_tokens: int | None
    output_tokens: int | None
    was_capped: bool
    cached_tokens: int | None = None

    def as_reply(self, model_name: str) -> Reply:
        return Reply(
            model_input="",
            reward_input=None,
            model_output=self.text,
            model_name=model_name,
            candidates=(ScoredCandidate(text=self.text, reward=None, tokens=self.output_tokens),),
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            input_cut=False,
            reply_capped=self.was_capped,
            cached_tokens=self.cached_tokens,
        )


def read_completion(content: bytes) -> Completion | None:
    try:
        body = json.loads(content)
        choice, usage = body["choices"][0], body.get("usage") or {}
        text = choice["message"].get("content") or choice["message"].get("refusal") or ""
        if isinstance(text, list):
            text = "".join(part.get("text", "") for part in text)
        tokens = [usage.get(name) for name in ("prompt_tokens", "completion_tokens")]
        tokens.append((usage.get("prompt_tokens_details") or {}).get("cached_tokens"))
        asked, answered, cached = (count if isinstance(count, int) else None for count in tokens)
        text = text.encode(errors="replace").decode().strip()
        return Completion(text, asked, answered, choice.get("finish_reason") == "length", cached)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
