"""How long a user waits for work to begin.

`time_to_first_reply` is from submit to the replica's first reply, over a bare llmcompressor script and then
`vllm serve`. `time_to_first_call` is from `tiltyard run` of two endpoints to its first call, over 3 seconds.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tiltyard
from first_call import time_run
from rounds import Options, alternating, keep
from servers import GPU_SHARE, ON_GPU, downloaded, process, vllm_serve
from tiltyard.api.clients.remote import call_service
from tiltyard.chat.conversation import GREETING
from tiltyard.cluster.connection import environment
from tiltyard.cluster.local import free_port
from tiltyard.cluster.names import Names
from tiltyard.errors import Fault
from tiltyard.lifecycle.pipeline import DEPLOY
from tiltyard.quantization.recipes import PRESETS
from tiltyard.serving.keys import issue_key
from tiltyard.settings.operator import read_settings
from tiltyard.store.store import Store

NAMES = ("time_to_first_reply", "time_to_first_call")
_FIRST_CALL_SECONDS = 3
_SCHEME = "fp8" if ON_GPU else "int8"
_REPLY_TOKENS = 8
_SETTLING_SECONDS = 15  # A service that is running has finished starting.
_QUANTIZE = """
import sys
from llmcompressor import model_free_ptq
source, target, scheme, device = sys.argv[1:]
model_free_ptq(source, target, scheme=scheme, ignore=["lm_head", "re:.*embed.*"], device=device)
"""


def compare(wanted: list[str], options: Options) -> None:
    if NAMES[0] in wanted:
        _first_reply(options)
    if NAMES[1] in wanted:
        _first_call(options)


def _first_call(options: Options) -> None:
    time_run()  # Python compiles each module at its first import.
    runs = [time_run() for _ in range(options.rounds)]
    for run in runs:
        first = f"first call after {run.first_call:.2f} s ({run.first_call_cpu:.2f} s of CPU)"
        print(f"  {first}, report after {run.whole:.2f} s ({run.whole_cpu:.2f} s of CPU)", flush=True)
    seconds = statistics.median(run.first_call for run in runs)
    ratios = [run.first_call / _FIRST_CALL_SECONDS for run in runs]
    keep(NAMES[1], ratios, f"{seconds:.2f} s over {_FIRST_CALL_SECONDS} s, in a new store.")


def _first_reply(options: Options) -> None:
    downloaded(options.model)
    downloaded(options.reward or read_settings().for_hardware(int(ON_GPU)).reward_repo)
    ratios = []
    for sides in alternating([_ours, _bare], options.rounds):
        seconds = {}
        for side in sides:
            with tempfile.TemporaryDirectory() as folder:
                seconds[side] = side(options, Path(folder))
        print(f"  ours {seconds[_ours]:.1f} s, bare {seconds[_bare]:.1f} s", flush=True)
        ratios.append(seconds[_ours] / seconds[_bare])
    keep(NAMES[0], ratios, f"{_SCHEME}; only ours loads a reward model.")


def _bare(options: Options, folder: Path) -> float:
    arguments = [downloaded(options.model), folder / "model", PRESETS[_SCHEME], "cuda:0" if ON_GPU else "cpu"]
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", _QUANTIZE, *arguments], check=True, capture_output=True)
    flags = [f"--max-model-len={1024 + _REPLY_TOKENS}", "--generation-config=vllm"]
    with vllm_serve(folder / "model", GPU_SHARE, *flags) as url:
        messages = [{"role": "user", "content": GREETING.chat_history[0].message}]
        body = {"model": "model", "messages": messages, "n": 8, "max_tokens": _REPLY_TOKENS}
        call_service(url, "/chat/completions", "none", body, 600)
        return time.perf_counter() - started


def _ours(options: Options, folder: Path) -> float:
    given = {
        "model_repo": options.model,
        "reward_repo": options.reward,
        "engine": "vllm",
        "quantization": _SCHEME,
    }
    path, url = folder / "submission.json", f"http://127.0.0.1:{(port := free_port())}"
    path.write_text(json.dumps(given | {"generation_params": {"max_output_tokens": _REPLY_TOKENS}}))
    own = {"TILTYARD_HOME": str(folder), "TILTYARD_GPU_MEMORY_UTILIZATION": str(GPU_SHARE)}
    own["TILTYARD_QUALITY_CONVERSATIONS"] = "0"
    os.environ.pop("TILTYARD_URL", None)
    with environment(own), process(["-m", "tiltyard", "up", "--port", port], f"{url}/health"):
        time.sleep(_SETTLING_SECONDS)
        store, started = Store(folder), time.perf_counter()
        one = tiltyard.submit(path)["submission_id"]
        key = issue_key(store.gateway_secret, one, time.time() + 3600)
        while not (state := store.get(one)).error:
            time.sleep(0.25)
            if DEPLOY.latest(state):
                try:  # The gateway holds the request until the replica is up.
                    call_service(url, Names(store.id).chat_path(one), key, GREETING.model_dump(), 900)
                except (Fault, tiltyard.InputError):
                    continue
                seconds = time.perf_counter() - started
                stages = [(a.stage, a.finished_at - a.started_at) for a in state.attempts if a.finished_at]
                print("  " + ", ".join(f"{stage} {time:.1f} s" for stage, time in stages), flush=True)
                return seconds
    sys.exit(state.error)
