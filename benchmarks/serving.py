"""Best-of-8 chat: our throughput over that of `vllm serve` or `generate` with a rerank script."""

import asyncio
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from urllib.request import urlopen

from long_chats import SLIDING, STEPPED, WINDOW, Chats, Run, long_chats, replay, steps
from rounds import Options, alternating, keep, keep_figure
from servers import GPU_SHARE, ON_GPU, downloaded, script, tuning, vllm_serve
from tiltyard.arena.intervals import share
from tiltyard.artifacts.sources import describe_checkpoint, fetch
from tiltyard.chat.tokenizer import Tokenizer
from tiltyard.engines.checkpoint import load_tokenizer
from tiltyard.engines.engine import EngineConfig
from tiltyard.engines.hardware import choose_dtype
from tiltyard.scorers.choice import DEFAULT_JUDGE, local_judge, reward_kind
from tiltyard.scorers.hosts import LocalScorer
from tiltyard.scorers.reward_input import default_reward_formatter
from tiltyard.serving.config import RewardConfig, ServingConfig
from tiltyard.settings.operator import read_settings
from tiltyard.submissions.generation import GenerationParams

# The flags that make vLLM faster are all for a CPU, so on a GPU the two baselines are one server.
_SAME_FLAGS = "vllm serve" if ON_GPU else "vllm serve, our flags"
# Our side, the other, and whether every prompt is new. Comparisons that have a side in common share its runs.
PAIRS = {
    "long_chats": ("ours, stepped", "vllm serve", False),
    "long_chats_same_flags": ("ours, stepped", _SAME_FLAGS, False),
    "same_input": ("ours, sliding", "vllm serve", False),
    "cold_prompts": ("ours, sliding", _SAME_FLAGS, True),
    "transformers_engine": ("ours, transformers", "generate", False),
    "stepped_win_rate": ("ours, stepped", "ours, sliding", False),
}
NAMES = tuple(PAIRS)
_LEAST_KEPT = 0.8


def compare(wanted: list[str], options: Options) -> None:
    config = _config(options)
    print(f"The engines' dtype is {choose_dtype(config.engine.dtype, ON_GPU)}.", flush=True)
    tokenizer = Tokenizer(load_tokenizer(config.engine.folder))
    chats = long_chats(options.conversations, tokenizer, options.turns)
    needed: dict[str, set[bool]] = defaultdict(set)
    for *sides, is_cold in (PAIRS[name] for name in wanted):
        for side in sides:
            needed[side].add(is_cold)
    if "ours, stepped" in needed:
        kept, moves = steps(chats, tokenizer)
        print(f"Stepped truncation keeps {kept:.1%} of the window. The chats take {moves} steps.", flush=True)
        if kept < _LEAST_KEPT or not all(moves):
            sys.exit(f"It has to keep {_LEAST_KEPT:.0%}, and take a step in every chat. Time more turns.")
    runs: dict[tuple[str, bool], list[Run]] = defaultdict(list)
    for sides in alternating(list(needed), options.rounds):
        for side in sides:
            with _serving(side, config) as (url, key):
                for is_cold in sorted(needed[side]):
                    # Every cold turn costs the same, so fewer say as much.
                    work = [chat[: 1 + max(1, options.turns // 4)] for chat in chats] if is_cold else chats
                    run = asyncio.run(replay(url, key, work, is_cold, has_cache=side != "generate"))
                    print(f"  {side}{', cold' * is_cold}: {run}", flush=True)
                    runs[side, is_cold].append(run)
        for name in wanted:
            ours, theirs, is_cold = PAIRS[name]
            if name != "stepped_win_rate":
                _keep(name, list(zip(runs[ours, is_cold], runs[theirs, is_cold], strict=True)))
    if "stepped_win_rate" in wanted:
        _judge(chats, runs["ours, stepped", False][0], runs["ours, sliding", False][0])


def _config(options: Options) -> ServingConfig:
    settings = read_settings().for_hardware(int(ON_GPU))
    params = GenerationParams(max_input_tokens=WINDOW, stopping_words=("\n",))
    source, _ = describe_checkpoint(options.reward or settings.reward_repo)
    folder = fetch(source, None)
    is_classifier = reward_kind(folder, source.repo) == "classifier"
    formatter = default_reward_formatter(source, load_tokenizer(folder), is_classifier)
    engine = EngineConfig(
        name="vllm",
        folder=downloaded(options.model),
        context_tokens=params.context_tokens,
        dtype=settings.dtype,
        on_gpu=ON_GPU,
        gpu_memory_utilization=GPU_SHARE,
    )
    reward = RewardConfig(
        folder=folder, formatter=formatter, max_tokens=settings.reward_window(params.context_tokens)
    )
    return ServingConfig(model_name="model", params=params, formatter=SLIDING, engine=engine, reward=reward)


@contextmanager
def _serving(side: str, config: ServingConfig) -> Iterator[tuple[str, str]]:
    """Yields the URL that takes chat requests, and its key."""
    with ExitStack() as stack:
        if side.startswith("ours"):
            engine = config.engine.model_copy(
                update={"name": "transformers" if "transformers" in side else "vllm"}
            )
            changes = {"engine": engine, "formatter": STEPPED if "stepped" in side else SLIDING}
            door = stack.enter_context(
                script("served.py", config.model_copy(update=changes).model_dump_json())
            )
            with urlopen(door) as answer:
                url, key = answer.read().decode().split()
            yield url, key
        else:
            our_flags = "our flags" in side
            backend = (
                side if side == "generate" else stack.enter_context(vllm_serve(config.engine, our_flags))
            )
            reranker = script("rerank.py", config.model_dump_json(), backend, variables=tuning(our_flags))
            yield stack.enter_context(reranker), "none"


def _keep(name: str, pairs: list[tuple[Run, Run]]) -> None:
    latency = statistics.median(sum(ours.latencies) / sum(theirs.latencies) for ours, theirs in pairs)
    ratios = [ours.throughput / theirs.throughput for ours, theirs in pairs]
    keep(name, ratios, f"our mean latency is {latency:.2f} of the baseline's.")


def _judge(chats: Chats, stepped: Run, sliding: Run) -> None:
    """The judge reads a whole window, or it could not know what a step has dropped."""
    judge, scores = LocalScorer(local_judge(DEFAULT_JUDGE), WINDOW), []
    prompts = [(number, prompt) for number, chat in enumerate(chats) for prompt in chat[1:]]
    for (number, prompt), *replies in zip(prompts, stepped.replies, sliding.replies, strict=True):
        ours, theirs = judge.score(prompt, [reply["model_output"] for reply in replies])
        scores.append((number, 0.5 if ours == theirs else float(ours > theirs)))
    found = share(scores)
    detail = f"a win rate with its 95% interval, from {found.count} battles before {judge.scorer}."
    keep_figure("stepped_win_rate", found.value, found.low, found.high, detail)
