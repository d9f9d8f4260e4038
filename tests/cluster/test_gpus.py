"""The GPUs of this machine, with stand-ins for NVIDIA's library and the kernel's files."""

from types import SimpleNamespace

import pytest
from ray._private.thirdparty import pynvml

from tiltyard.cluster import gpus
from tiltyard.cluster.connection import Cluster
from tiltyard.cluster.gpus import idle_local_gpus, local_gpus, weakest
from tiltyard.lifecycle.artifact_access import worker_memory
from tiltyard.settings.operator import Settings

NVIDIA = [("T400", "GPU-12ab", (7, 5), 2), ("L40S", "GPU-34cd", (8, 9), 48), ("H100", "GPU-56ef", (9, 0), 80)]


@pytest.fixture
def install(monkeypatch, tmp_path):
    def install(cards, busy=None):
        answers = {
            "nvmlInit": lambda: None,
            "nvmlShutdown": lambda: None,
            "nvmlDeviceGetCount": lambda: len(cards),
            "nvmlDeviceGetHandleByIndex": cards.__getitem__,
            "nvmlDeviceGetName": lambda card: card[0],
            "nvmlDeviceGetUUID": lambda card: card[1],
            "nvmlDeviceGetCudaComputeCapability": lambda card: card[2],
            "nvmlDeviceGetMemoryInfo": lambda card: SimpleNamespace(
                total=card[3] * 2**30, used=card[3] * 2**30 * (0.9 if card[0] == busy else 0.01)
            ),
        }
        for name, answer in answers.items():
            monkeypatch.setattr(pynvml, name, answer)

    monkeypatch.setattr(gpus, "_AMD_NODES", tmp_path)
    for variable in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):
        monkeypatch.delenv(variable, raising=False)
    return install


@pytest.mark.parametrize(
    ("visible", "names"),
    [
        (None, "T400 L40S H100"),
        ("1", "L40S"),
        ("2, 1", "L40S H100"),
        ("GPU-56ef,GPU-3", "L40S H100"),
        ("MIG-78ab", "T400 L40S H100"),
        *((none, "") for none in ("", "-1", "NoDevFiles", "12")),
    ],
)
def test_a_gpu_that_is_hidden_from_ray_does_not_count(visible, names, install, monkeypatch):
    install(NVIDIA)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert [gpu.name for gpu in local_gpus()] == names.split()


def test_the_gpus_are_idle_only_if_no_visible_one_is_in_use(install, monkeypatch):
    install(NVIDIA, busy="L40S")
    assert idle_local_gpus() == []
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2")
    assert [gpu.name for gpu in idle_local_gpus()] == ["H100"]


def test_amd_gpus_are_read_from_the_kernels_files_and_the_weakest_counts(install, tmp_path, monkeypatch):
    install([])
    for node, version, gib in [(0, 0, 512), (9, 90402, 192), (10, 90010, 64)]:
        (bank := tmp_path / str(node) / "mem_banks" / "0").mkdir(parents=True)
        (bank / "properties").write_text(f"heap_type 1\nsize_in_bytes {gib * 2**30}\n")
        (tmp_path / str(node) / "properties").write_text(f"simd_count 4\ngfx_target_version {version}\n")
    found = local_gpus()
    assert [(gpu.name, gpu.has_fp8) for gpu in found] == [("AMD gfx942", True), ("AMD gfx90a", False)]
    assert (weakest(found), weakest([])) == (found[1], None)
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "0")
    assert local_gpus() == found[:1]


def test_a_workers_memory_is_the_smallest_gpu_nodes_or_the_settings(monkeypatch):
    nodes, cluster = [{"memory": 7, "object_store_memory": 3}], Cluster("", "", 0)
    monkeypatch.setattr("tiltyard.cluster.connection._resources_by_node", lambda: nodes)
    assert worker_memory(cluster, Settings(gpus=2)) is None
    assert worker_memory(cluster, Settings(gpus=2, worker_memory_gib=64)) == 64 * 2**30
    assert worker_memory(cluster, Settings(gpus=0, worker_memory_gib=64)) == 10
    nodes += [{"GPU": 1, "memory": size, "object_store_memory": 30} for size in (170, 70)]
    assert worker_memory(cluster, Settings(gpus=2)) == 100
