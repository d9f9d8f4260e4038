"""The GPU benchmark's command, in its tiny shape."""

import ast
import json
import sys

import pytest

from support.commands import ROOT
from support.processes import ProcessTree


def test_the_baseline_imports_none_of_our_code():
    imported = set()
    for node in ast.walk(ast.parse((ROOT / "benchmarks/rerank.py").read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [node.module] if isinstance(node, ast.ImportFrom) else [one.name for one in node.names]
            imported |= {name.partition(".")[0] for name in names}
    assert imported - sys.stdlib_module_names == {"aiohttp", "torch", "transformers"}


@pytest.mark.ray
@pytest.mark.vllm
def test_it_gives_three_ratios_from_equal_work_with_no_network_and_leaves_nothing_running(python, tmp_path):
    out, hosts = tmp_path / "out", tmp_path / "hosts"
    tree = ProcessTree(
        python("benchmarks/gpu.py", "--shape=tiny", "--out", out, env={"HOSTS_SEEN": str(hosts)})
    )
    tree.until_exit()
    tree.command.finish()
    assert tree.alive() == []
    tree.assert_all_on_loopback(hosts)
    assert not list(out.rglob("*.safetensors"))

    report = json.loads((out / "report.json").read_text())
    searches, limit = report["searches"], report["shape"]["latency_limit"]
    rates = {label: search["rate"] for label, search in searches.items()}
    assert report["ratios"] == {
        "gpu_new_prompts": rates["ours, new prompts"] / rates["baseline, new prompts"],
        "gpu_long_chats": rates["ours, long chats"] / rates["baseline, long chats"],
        "gpu_overhead": rates["ours, new prompts"] / rates["no reward, new prompts"],
    }
    for search in searches.values():
        under, over = search["levels"][-2:]
        assert under["latency"] <= limit < over["latency"]
        assert under["users"] <= search["rate"] * limit <= over["users"]
    for side in ("ours", "baseline", "no reward"):
        assert searches[f"{side}, new prompts"]["prompts"]["mean_tokens"] == pytest.approx(188, abs=2)
    assert searches["ours, long chats"]["prompts"]["cached_share"] > 0
