"""The entrypoint of the Ray Jobs that the driver starts for the stress check and the sweep."""

from tiltyard.cluster.jobs import work
from tiltyard.load.job import measure

work(measure)
