"""The entrypoint of the Ray Jobs for the stress check and the sweep.

As jobs, they are adopted, stopped and named as quantization is, and the driver never waits for them.
"""

from tiltyard.cluster.jobs import work
from tiltyard.load.job import measure

work(measure)
