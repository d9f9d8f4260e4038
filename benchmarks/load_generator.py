"""The load generator against guidellm and against the truth."""

import json
import statistics
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from rounds import Options, alternating, keep
from servers import GPU_SHARE, HERE, ON_GPU, downloaded, script, vllm_serve
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.cluster.connection import environment
from tiltyard.engines.vllm import SHARED_CPU_ENV

NAMES = ("load_rate", "known_delay_1", "known_delay_256", "guidellm_agreement")
GUIDELLM = HERE.parent / ".venv-guidellm" / "bin" / "guidellm"
_DELAY = 0.2
_REPLY_TOKENS = 8  # So few that every reply reaches them, whichever tool asks.


def compare(wanted: list[str], options: Options) -> None:
    with tempfile.TemporaryDirectory() as folder, environment({"TILTYARD_HOME": folder}):
        tools = Tools(Path(folder), options)
        if "load_rate" in wanted:
            _rate(tools, options.rounds)
        for in_flight in (1, 256):
            if f"known_delay_{in_flight}" in wanted:
                _known_delay(tools, options.rounds, in_flight)
        if "guidellm_agreement" in wanted:
            _agreement(tools, options)


class Tools:
    """Each gives `throughput` and `latency_mean`, for the same prompts with a random start."""

    def __init__(self, folder: Path, options: Options) -> None:
        self._folder, self._model = folder, downloaded(options.model)
        said = [message.message for chat in read_conversations() for message in chat.chat_history]
        self._text = "Retell this at length: " + " ".join(" ".join(said).split()[:60])

    def ours(self, url: str, in_flight: int, requests: int) -> dict[str, Any]:
        path = self._folder / "ours.jsonl"
        path.write_text(json.dumps({"chat_history": [{"sender": "user", "message": self._text}]}))
        load = ["--batch-sizes", in_flight, "--requests", requests, "--output-tokens", _REPLY_TOKENS]
        command = ["sweep", "--url", url, "--model", "model", "--conversations", path, "--json", *load]
        (level,) = json.loads(_output([sys.executable, "-m", "tiltyard", *command]))["latencies"]
        if level["failed"]:
            sys.exit(f"{level['failed']} of our requests failed.")
        return level

    def guidellm(self, url: str, in_flight: int, requests: int) -> dict[str, Any]:
        path, report = self._folder / "theirs.jsonl", self._folder / "report.json"
        requests += 2 * in_flight  # For its warm-up and cool-down.
        rows = (
            {"prompt": f"[{uuid.uuid4().hex[:8]}] {self._text}", "output_tokens_count": _REPLY_TOKENS}
            for _ in range(requests)
        )
        path.write_text("\n".join(map(json.dumps, rows)))
        edge = in_flight / requests
        flags = {
            "backend": f"kind=openai_http,target={url.removesuffix('/v1')},model=model",
            "profile": f"kind=concurrent,streams={in_flight},warmup={edge},cooldown={edge}",
            "constraint": f"kind=max_requests,count={requests}",
            "tokenizer": f"kind=huggingface_auto,model={self._model}",
            "data": f"kind=json_file,path={path}",
            "output": f"kind=json,path={report}",
        }
        with environment({"HF_HUB_OFFLINE": "1", "HF_DATASETS_CACHE": str(self._folder / "datasets")}):
            _output(
                [
                    GUIDELLM,
                    "run",
                    "--disable-console",
                    *(f"--{name}={value}" for name, value in flags.items()),
                ]
            )
        metrics = json.loads(report.read_text())["benchmarks"][0]["metrics"]
        if metrics["request_totals"]["errored"]:
            sys.exit(f"{metrics['request_totals']['errored']} of guidellm's requests failed.")
        names = {"throughput": "requests_per_second", "latency_mean": "request_latency"}
        return {ours: metrics[theirs]["successful"]["mean"] for ours, theirs in names.items()}


def _output(command: list[Any]) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout[-2000:] + done.stderr[-4000:])
    return done.stdout


def _in_turns(tools: Tools, rounds: int, run: Callable[[Any], Any]) -> list[tuple[Any, Any]]:
    found = [
        {tool: run(tool) for tool in order} for order in alternating([tools.ours, tools.guidellm], rounds)
    ]
    return [(one[tools.ours], one[tools.guidellm]) for one in found]


def _rate(tools: Tools, rounds: int) -> None:
    with script("known_server.py", 0) as url:

        def highest(tool: Any) -> float:
            return max(tool(f"{url}/v1", in_flight, 3000)["throughput"] for in_flight in (16, 128))

        pairs = _in_turns(tools, rounds, highest)
    ours, theirs = (statistics.median(side) for side in zip(*pairs, strict=True))
    keep("load_rate", [a / b for a, b in pairs], f"{ours:,.0f} requests/s against guidellm's {theirs:,.0f}.")


def _known_delay(tools: Tools, rounds: int, in_flight: int) -> None:
    pairs = []
    with script("known_server.py", _DELAY) as url:
        for _ in range(rounds):
            reported = tools.ours(f"{url}/v1", in_flight, 20 * in_flight)["latency_mean"]
            with urlopen(f"{url}/health") as answer:
                pairs.append((reported, json.load(answer)))
    worst = 1000 * max(abs(reported - truth) for reported, truth in pairs)
    detail = f"the reported mean over the server's own, which is at most {worst:.1f} ms away."
    keep(f"known_delay_{in_flight}", [reported / truth for reported, truth in pairs], detail)


def _agreement(tools: Tools, options: Options) -> None:
    flags = ["--max-model-len=4096", "--generation-config=vllm", "--enable-prompt-tokens-details"]
    flags += [] if ON_GPU else ["--block-size=32"]
    variables = {} if ON_GPU else SHARED_CPU_ENV
    with vllm_serve(downloaded(options.model), GPU_SHARE, *flags, variables=variables) as url:
        pairs = _in_turns(tools, options.rounds, lambda tool: tool(url, 2, 400 if ON_GPU else 30))
    for ours, theirs in pairs:
        for field in theirs:
            low, high = ours["intervals"][field]
            print(
                f"  {field}: ours {ours[field]:.3f} ({low:.3f} to {high:.3f}), guidellm's {theirs[field]:.3f}"
            )
    throughput = statistics.median(ours["throughput"] / theirs["throughput"] for ours, theirs in pairs)
    ratios = [ours["latency_mean"] / theirs["latency_mean"] for ours, theirs in pairs]
    keep(
        "guidellm_agreement",
        ratios,
        f"our mean latency over guidellm's; for throughput it is {throughput:.3f}.",
    )
