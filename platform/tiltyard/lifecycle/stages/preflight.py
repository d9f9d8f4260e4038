"""Preflight runs in the driver, on a thread, because it waits for the Hub."""

import threading
from concurrent.futures import Future

from pydantic import SecretStr

from tiltyard.cluster.mailbox import Report
from tiltyard.lifecycle.stages.site import Site
from tiltyard.quantization.preflight import Plan, preflight
from tiltyard.store.entries import Attempt, Entry


class Preflight:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._plans: dict[int, Future[Plan]] = {}
        self._turn = threading.Lock()  # transformers' lazy imports are not safe on two threads at once.

    def ray_name(self, entry: Entry, number: int) -> None:
        return None

    def poll(self, entry: Entry, attempt: Attempt) -> Report | None:
        if attempt.id not in self._plans:
            self._plans[attempt.id] = Future()
            # A daemon, so that a download that hangs cannot keep the process from ending.
            threading.Thread(target=self._check, args=(entry, self._plans[attempt.id]), daemon=True).start()
        if not self._plans[attempt.id].done():
            return None
        plan = self._plans.pop(attempt.id).result()
        self._site.store.use_artifacts(entry.id, [recipe.key for recipe in plan.recipes])
        return Report(plan.model_dump(mode="json"))

    def _check(self, entry: Entry, plan: Future[Plan]) -> None:
        try:
            token = self._site.store.hf_token(entry.id)
            submission = entry.submission.model_copy(update={"hf_token": token and SecretStr(token)})
            with self._turn:
                plan.set_result(preflight(submission, entry.settings, self._site.say(entry)))
        except Exception as error:
            plan.set_exception(error)
