"""The entrypoint of the Ray Job that the driver starts."""

from tiltyard.cluster.jobs import work
from tiltyard.quantization.job import quantize

work(quantize)
