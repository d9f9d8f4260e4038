"""The stages that are Ray Jobs: quantization, the stress check and the sweep."""

import time
from dataclasses import dataclass, field
from typing import Any

from tiltyard.cluster.mailbox import Report
from tiltyard.errors import Fault
from tiltyard.lifecycle.permissions import may_use_hub_login
from tiltyard.lifecycle.plan import plan_of
from tiltyard.lifecycle.stages.endpoint import endpoint_target
from tiltyard.lifecycle.stages.site import Site
from tiltyard.load.job import StressOrder, SweepOrder
from tiltyard.load.prompts import Traffic
from tiltyard.load.targets import Target
from tiltyard.quantization.job import QuantizeOrder, missing_steps
from tiltyard.quantization.quality import read_quality, refusal
from tiltyard.serving.keys import issue_key
from tiltyard.store.entries import Attempt, Entry

_RENEWAL_SECONDS = 30


@dataclass(frozen=True)
class Quantize:
    site: Site
    _waiting: set[int] = field(default_factory=set)

    def ray_name(self, entry: Entry, number: int) -> str:
        return self.site.names.job(entry.id, "quantize", number)

    def poll(self, entry: Entry, attempt: Attempt) -> Report | None:
        site, plan, name = self.site, plan_of(entry), self.ray_name(entry, attempt.number)
        if site.jobs.exists(name):
            report = _poll(site, entry, name)
            return report if report is None or report.fault else self._made(entry)
        if entry.redeployed_at:  # Its preflight may be long past.
            site.require_gpus(entry)
            site.store.use_artifacts(entry.id, plan.keys)
        if not (steps := missing_steps(plan.recipes, plan.gate, site.artifacts)):
            self._waiting.discard(attempt.id)
            return self._made(entry)
        if self._waits(entry, attempt):
            return None
        order = QuantizeOrder.of(
            steps,
            site.store.conversations(entry.conversations.fingerprint),
            site.artifacts,
            site.names.application(entry.id),
            bool(entry.settings.gpus),
            site.store.hf_token(entry.id) or (None if may_use_hub_login(site.store, entry) else False),
            plan.operators_reward(entry.settings) if entry.origin == "api" else None,
        )
        _submit(site, entry, name, "tiltyard.quantization", order)
        site.start_gateway()  # So that Serve is up by the time that the weights are.
        return None

    def _waits(self, entry: Entry, attempt: Attempt) -> bool:
        """For one that began earlier on the same weights. If that fails, this one makes them."""
        store, key = self.site.store, plan_of(entry).model.key
        for other in store.unsettled():
            theirs = other.running
            if (
                theirs
                and theirs.stage == "quantize"
                and theirs.id < attempt.id
                and plan_of(other).model.key == key
            ):
                if attempt.id not in self._waiting or time.time() > attempt.deadline - _RENEWAL_SECONDS:
                    store.renew(entry, attempt, "Waiting for a job that is already making the same weights.")
                self._waiting.add(attempt.id)
                return True
        if attempt.id in self._waiting:
            self._waiting.remove(attempt.id)
            store.renew(entry, attempt, "That job has ended.")
            return True  # The next poll has the new deadline.
        return False

    def _made(self, entry: Entry) -> Report:
        site, plan = self.site, plan_of(entry)
        manifest = site.artifacts.require(plan.model.key)
        reused = manifest.made_by != site.names.application(entry.id)
        if reused:
            site.store.log(entry.id, f"Reusing artifact {manifest.key}, made from the same weights.")
        result: dict[str, Any] = {"key": manifest.key, "size_bytes": manifest.size_bytes, "reused": reused}
        if not plan.gate:
            return Report(result)
        quality, limit = (
            read_quality(site.artifacts, plan.gate.key(plan.model)),
            entry.settings.max_kl_divergence,
        )
        site.store.log(entry.id, f"{quality}.")
        fault = (
            None if quality.passes(limit) else Fault(refusal(quality.kl_divergence, plan.model.scheme, limit))
        )
        return Report(result | {"quality": quality.judged(limit)}, fault=fault)


@dataclass(frozen=True)
class Measure:
    site: Site
    stage: str

    def ray_name(self, entry: Entry, number: int) -> str:
        return self.site.names.job(entry.id, self.stage, number)

    def poll(self, entry: Entry, attempt: Attempt) -> Report | None:
        site, name = self.site, self.ray_name(entry, attempt.number)
        application = site.names.application(entry.id)
        if site.jobs.exists(name):
            report = _poll(site, entry, name)
            if report and any(timing["error"] for timing in report.requests):
                site.log_output(entry, "the replica", lambda: site.applications.output(application))
            if entry.submission.endpoint or (report and report.fault and report.fault.passing):
                return report
            return self._spoiled(entry, attempt, report) or report
        if not entry.submission.endpoint:
            site.require_serving(entry)
            if not site.applications.has_proxy():
                return None
        _submit(site, entry, name, "tiltyard.load", self._order(entry, attempt))
        return None

    def _spoiled(self, entry: Entry, attempt: Attempt, report: Report | None) -> Report | None:
        """Serve holds requests back while it replaces a replica, so its loss can look like mere slowness."""
        applications, names = self.site.applications, self.site.names
        application = names.application(entry.id)
        if report is None:
            is_whole = (state := applications.state(application)) is not None and state.running
        else:
            is_whole = applications.is_unbroken((application, names.gateway), attempt.started_at)
        if is_whole:
            return None
        self.site.jobs.stop_all(application)
        cause = "The server was lost during the measurement: Ray Serve has had to replace a replica."
        return Report(requests=report.requests if report else [], fault=Fault(cause, passing=True))

    def _order(self, entry: Entry, attempt: Attempt) -> StressOrder | SweepOrder:
        site, settings = self.site, entry.settings
        target = self._target(entry, attempt)
        conversations = site.store.conversations(entry.conversations.fingerprint)
        if self.stage == "stress":
            return StressOrder.of(target, conversations, settings, entry.submission.latency_limit)
        window = entry.submission.generation_params.max_input_tokens
        traffic = Traffic.of(settings.sweep_traffic, conversations, window)
        if entry.submission.endpoint:  # It may be paid for by the request, and have real users.
            settings = settings.model_copy(update={"sweep_search": False})
        return SweepOrder.of(target, traffic, settings, entry.submission.latency_limit)

    def _target(self, entry: Entry, attempt: Attempt) -> Target:
        site, timeout = self.site, entry.settings.request_timeout
        assert timeout
        if entry.submission.endpoint:
            return endpoint_target(site, entry, timeout)
        key = issue_key(site.store.gateway_secret, entry.id, expires_at=attempt.deadline)
        return Target(url=site.chat_url(entry), timeout=timeout, key=key)


def _submit(site: Site, entry: Entry, name: str, module: str, order: Any) -> None:
    # An attempt that the driver lost sight of may still hold the GPU, or load the replica.
    if not site.jobs.stop_all(site.names.application(entry.id)):
        site.jobs.submit(name, module, order, entry.id)
        site.store.log(entry.id, f"Submitted the Ray Job {name}.")


def _poll(site: Site, entry: Entry, name: str) -> Report | None:
    report = site.jobs.poll(name, site.say(entry))
    if report and report.fault and not report.requests:
        site.log_output(entry, f"the Ray Job {name}", lambda: site.jobs.output(name))
    return report
