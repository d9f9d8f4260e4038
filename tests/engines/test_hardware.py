USE_THREADS = """
from tiltyard.engines import hardware
hardware.usable_cores = lambda: 4
hardware.use_threads(on_gpu=False)
import torch
ones = torch.ones(128, 128, dtype=torch.bfloat16)
print(torch.get_num_threads(), (ones @ ones).unique().tolist())
"""


def test_a_bfloat16_product_is_right_under_a_thread_limit(python):
    assert python("-c", USE_THREADS, env={"OMP_THREAD_LIMIT": "1"}).finish().stdout == "1 [128.0]\n"
