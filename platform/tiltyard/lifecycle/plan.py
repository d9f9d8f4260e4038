"""What preflight settled, as the later stages and the record read it."""

from tiltyard.quantization.preflight import Plan
from tiltyard.store.entries import Entry


def plan_of(entry: Entry) -> Plan:
    return Plan.model_validate(entry.result("preflight"))
