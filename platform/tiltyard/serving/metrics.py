"""What a replica reports to Ray's metrics endpoint. docs/monitoring.md lists them."""

from ray.util.metrics import Counter, Histogram

from tiltyard.chat.reply import Reply

_SECONDS = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 7.5, 10, 20, 30, 60, 120]


class ReplicaMetrics:
    def __init__(self, submission: str) -> None:
        tags = ("submission",)
        self._request = Histogram("tiltyard_request_seconds", "Time to a reply.", _SECONDS, tags)
        self._reward = Histogram("tiltyard_reward_seconds", "Time to score a request.", _SECONDS, tags)
        self._input = Counter("tiltyard_input_tokens", "Tokens of prompts.", tags)
        self._cached = Counter("tiltyard_cached_tokens", "Tokens of prompts that were cached.", tags)
        self._output = Counter("tiltyard_output_tokens", "Tokens of all candidates.", tags)
        self._tags = {"submission": submission}

    def replied(self, reply: Reply, seconds: float) -> None:
        self._request.observe(seconds, self._tags)
        for counter, tokens in (
            (self._input, reply.input_tokens),
            (self._cached, reply.cached_tokens),
            (self._output, sum(candidate.tokens or 0 for candidate in reply.candidates)),
        ):
            if tokens:  # Ray refuses to add 0.
                counter.inc(tokens, self._tags)

    def scored(self, seconds: float) -> None:
        self._reward.observe(seconds, self._tags)
