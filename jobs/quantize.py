"""The quantization stage alone.

ray job submit --working-dir . -- python jobs/quantize.py examples/smollm2.yaml --out /data/smollm2
"""

from tiltyard.cli.stages import quantize, run_command

if __name__ == "__main__":
    run_command(quantize)
