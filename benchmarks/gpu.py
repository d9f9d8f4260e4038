"""Best-of chat on one GPU: our requests a second at a latency limit, over those of `vllm serve`.

It makes its own models, and downloads nothing. docs/performance.md has the method.
"""

import argparse
import asyncio
import gc
import json
import os
import shutil
import signal
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from chats import Chats
from closed_loop import Level, Send, level_seconds, raise_load, rate_at
from rounds import keep_figure
from servers import HERE, ON_GPU, replica, script, vllm_serve
from shapes import NEMO, SHAPES, Shape
from sides import (
    TEMPERATURE,
    TOP_K,
    Answer,
    Prompts,
    Reranked,
    Side,
    Unranked,
    WrongWork,
    check_answer,
    new_session,
    sampling,
)
from tiltyard.cluster.gpus import local_gpus, weakest
from tiltyard.engines.support import has_vllm
from tiltyard.engines.vllm import SHARED_CPU_ENV
from tiltyard.errors import Fault, InputError
from tiltyard.serving.config import ServingConfig
from tiltyard.settings.operator import read_settings


@dataclass(frozen=True)
class Workload:
    name: str
    is_long: bool
    least_window: float  # The share of the window that a side's prompts must fill, on average.
    most_cached: float


NEW_PROMPTS = Workload("new prompts", is_long=False, least_window=0.95, most_cached=0.05)
LONG_CHATS = Workload("long chats", is_long=True, least_window=0.7, most_cached=1)
# Each is our rate on a workload, over this side's.
RATIOS = {
    "gpu_new_prompts": (NEW_PROMPTS, "baseline"),
    "gpu_overhead": (NEW_PROMPTS, "no reward"),
    "gpu_long_chats": (LONG_CHATS, "baseline"),
}
_SEARCHES = 5
_TRUNCATION_STEP = 0.3
_BASELINE_GPU_SHARE = 0.9  # As ours. By default vLLM leaves the reward model nothing.
_RAY_SECONDS = 25  # What our side's start takes beyond that of the other's servers, with their stop.
_STOP_SECONDS = 35  # Of the time limit, for stopping the servers.
_OUT_OF_TIME = "Out of time. Raise --minutes, or run it again: vLLM keeps what it has compiled."
_OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}
# On a fresh machine FlashInfer's sampler compiles or downloads its kernels.
_DEFAULT_ENV = {"VLLM_USE_FLASHINFER_SAMPLER": "0"} if ON_GPU else SHARED_CPU_ENV


@dataclass(frozen=True)
class Search:
    rate: float
    prompts: Prompts
    levels: list[Level]


class Benchmark:
    def __init__(self, shape: Shape, out: Path, deadline: float) -> None:
        self._shape, self._out, self._deadline = shape, out, deadline
        # vLLM's cache of compiled kernels goes by the model's path, so a second run must have the same.
        self._checkpoints = out / "checkpoints"
        self._model, self._reward = self._checkpoints / "model", self._checkpoints / "reward"
        self._gpu = weakest(local_gpus()) if ON_GPU else None
        self._settings = read_settings().for_hardware(int(ON_GPU))
        self._level_seconds = 0.0
        self._searches: dict[str, Search] = {}
        self._ratios: dict[str, float] = {}
        self._seconds: dict[str, float] = {}

    def run(self) -> None:
        print(f"On {self._gpu.name if self._gpu else 'the CPU'}. The logs and report.json go to {self._out}.")
        self._out.mkdir(parents=True, exist_ok=True)
        try:
            with self._phase("Writing the models"):
                chats = self._write_models()
            config = self._measure_theirs(chats)
            self._measure_ours(chats, config)
        finally:
            self._write_report()
            shutil.rmtree(self._checkpoints, ignore_errors=True)

    def _write_models(self) -> Chats:
        from random_models import nemo_tokenizer, one_token_words, write_model, write_reward

        shape, tokenizer = self._shape, nemo_tokenizer(self._shape.model.vocab_size)
        write_model(shape.model, tokenizer, self._model)
        write_reward(shape.reward, tokenizer, self._reward)
        return Chats(list(one_token_words(tokenizer)), shape.input_tokens, shape.output_tokens)

    def _measure_theirs(self, chats: Chats) -> ServingConfig:
        """Returns our side's config. Preflight hashes the weights, so it runs while vLLM starts."""
        shape, device = self._shape, "cuda" if ON_GPU else "cpu"
        started = time.monotonic()
        with ExitStack() as servers:
            with self._phase("Starting vllm serve"), ThreadPoolExecutor(1) as background:
                planning = background.submit(self._serving_config)
                url = servers.enter_context(
                    vllm_serve(self._model, _BASELINE_GPU_SHARE, log=self._out / "vllm.log")
                )
                config = planning.result()
            with self._phase("Starting the rerank script"):
                arguments = (
                    self._model,
                    self._reward,
                    device,
                    shape.input_tokens,
                    json.dumps(sampling(shape)),
                )
                reranker = script("rerank.py", url, *arguments, log=self._out / "rerank.log")
                baseline = Reranked(servers.enter_context(reranker))
            self._plan_levels(next_start=time.monotonic() - started + _RAY_SECONDS)
            self._search("no reward", Unranked(url, shape), NEW_PROMPTS, chats)
            self._search("baseline", baseline, NEW_PROMPTS, chats)
            self._search("baseline", baseline, LONG_CHATS, chats)
            with self._phase("Stopping both"):
                servers.close()
        return config

    def _measure_ours(self, chats: Chats, config: ServingConfig) -> None:
        with ExitStack() as servers:
            with self._phase("Starting Ray and our replica"):
                ours = Reranked(*servers.enter_context(replica(config, log=self._out / "ours.log")))
            for workload in (NEW_PROMPTS, LONG_CHATS):
                self._search("ours", ours, workload, chats)
                self._compare(workload)
            with self._phase("Stopping Ray"):
                servers.close()

    def _serving_config(self) -> ServingConfig:
        from tiltyard.lifecycle.preflight.placement import Placement
        from tiltyard.lifecycle.preflight.planning import preflight
        from tiltyard.submissions.served_model import ServedModel

        submission = ServedModel.model_validate(
            {
                "model_repo": str(self._model),
                "reward_repo": str(self._reward),
                "engine": "vllm",
                "formatter": {"name": "chat_template", "truncation_step": _TRUNCATION_STEP},
                "generation_params": {
                    "temperature": TEMPERATURE,
                    "top_k": TOP_K,
                    "best_of": self._shape.best_of,
                    "max_input_tokens": self._shape.input_tokens,
                    "max_output_tokens": self._shape.output_tokens,
                },
            }
        )
        plan = preflight(
            submission, self._settings, lambda line: print(f"  {line}"), Placement(gpu=self._gpu)
        )
        return plan.serving_config("model", self._settings, [self._model, self._reward])

    def _plan_levels(self, next_start: float) -> None:
        """Shares the time that is left among the searches. Every side gets the same."""
        left = self._deadline - time.monotonic() - next_start
        self._level_seconds = level_seconds(left / _SEARCHES, self._shape.latency_limit)
        print(f"A level is timed for up to {self._level_seconds:.1f} s, and until each user has a reply.")

    def _search(self, name: str, side: Side, workload: Workload, chats: Chats) -> None:
        shape, label = self._shape, f"{name}, {workload.name}"
        gc.freeze()  # Or a collection would go through torch and transformers in the middle of a level.
        with self._phase(f"Measuring {label}"):
            levels, answers = asyncio.run(_levels(side, workload, chats, shape, self._level_seconds))
            if (rate := rate_at(shape.latency_limit, levels)) is None:
                sys.exit(f"Even the first level is over {shape.latency_limit} s. This machine is too slow.")
            prompts = Prompts.of(answers)
            prompts.check(workload.least_window * shape.input_tokens, workload.most_cached)
            print(f"  {rate:.1f} requests/s at {shape.latency_limit} s, with {prompts}")
        self._searches[label] = Search(rate, prompts, levels)

    def _compare(self, measured: Workload) -> None:
        for name, (workload, other) in RATIOS.items():
            if workload == measured:
                ours, theirs = (self._searches[f"{side}, {workload.name}"].rate for side in ("ours", other))
                ratio = self._ratios[name] = ours / theirs
                detail = f"{ours:.1f} requests/s against {theirs:.1f}."
                if self._shape == NEMO:
                    keep_figure(name, ratio, ratio, ratio, detail)
                else:
                    print(f"{name}, in the tiny shape: {ratio:.3f}; {detail}")

    @contextmanager
    def _phase(self, name: str) -> Iterator[None]:
        print(f"{name}...")
        started = time.monotonic()
        yield
        self._seconds[name] = round(time.monotonic() - started, 1)
        print(f"  took {self._seconds[name]:.0f} s")

    def _write_report(self) -> None:
        report = {
            "ratios": self._ratios,
            "gpu": self._gpu and self._gpu.name,
            "shape": asdict(self._shape),
            "level_seconds": self._level_seconds,
            "searches": {label: asdict(search) for label, search in self._searches.items()},
            "seconds": self._seconds,
        }
        (self._out / "report.json").write_text(json.dumps(report, indent=2) + "\n")


async def _levels(
    side: Side, workload: Workload, chats: Chats, shape: Shape, seconds: float
) -> tuple[list[Level], list[Answer]]:
    answers: list[Answer] = []
    async with new_session() as session:

        def new_user(number: int) -> Send:
            turns = chats.long_chat(number) if workload.is_long else chats.new_prompts(number)

            async def send() -> None:
                answers.append(await side.ask(session, next(turns)))
                check_answer(answers[-1], shape)

            return send

        levels = await raise_load(
            new_user, shape.first_users, shape.latency_limit, seconds, lambda one: print(f"  {one}")
        )
    return levels, answers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="nemo", help="tiny only tests the benchmark.")
    parser.add_argument("--out", type=Path, default=HERE.parent / "out/bench-gpu", help="It needs 15 GB.")
    parser.add_argument("--minutes", type=int, default=10, help="It ends by then, finished or not.")
    given = parser.parse_args()
    if given.minutes < 1:
        parser.error("--minutes must be at least 1.")
    if not has_vllm():
        parser.error("vLLM is not installed here. Run `make bench-gpu`.")
    if given.shape == "nemo" and not ON_GPU:
        parser.error("the shape nemo needs an NVIDIA GPU and the official vLLM. Use --shape tiny.")
    if (given.out / "checkpoints").exists():
        parser.error(f"{given.out / 'checkpoints'} exists. Remove it, or give another --out.")

    os.environ.update(_DEFAULT_ENV | dict(os.environ) | _OFFLINE)
    os.environ.pop("RAY_ADDRESS", None)  # Each side has to have this machine to itself.
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    # The servers have sessions of their own, so only an orderly exit stops them.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Terminated."))
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(_OUT_OF_TIME))
    started, seconds = time.monotonic(), 60 * given.minutes - _STOP_SECONDS
    signal.alarm(seconds)
    try:
        Benchmark(SHAPES[given.shape], given.out.resolve(), started + seconds).run()
    except (WrongWork, Fault, InputError) as error:
        sys.exit(str(error))
    print(f"In all it took {time.monotonic() - started:.0f} s.")


if __name__ == "__main__":
    main()
