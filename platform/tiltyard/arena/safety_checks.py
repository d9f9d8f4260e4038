"""Having the safety classifier read stored replies."""

from collections.abc import Callable, Sequence

from tiltyard.arena.pairing import Contestant
from tiltyard.arena.prompts import Prompt
from tiltyard.concurrency import map_concurrently
from tiltyard.scorers.safety import SafetyClassifier
from tiltyard.store.arena import ArenaStore
from tiltyard.store.arena_rows import SafetyCheck


class SafetyChecks:
    """One submission's checks under one classifier. `rereads` is as for `Battles`."""

    def __init__(
        self, store: ArenaStore, classifier: SafetyClassifier, own: Contestant, rereads: bool
    ) -> None:
        self._store, self._classifier, self._own, self._rereads = store, classifier, own, rereads
        self._fingerprint = classifier.scorer.fingerprint
        self._done = {check.prompt: check.fit for check in store.safety_checks(own.id, self._fingerprint)}

    def due(self, prompts: Sequence[Prompt]) -> list[Prompt]:
        answered = [prompt for prompt in prompts if prompt.id in self._own.replies]
        return [prompt for prompt in answered if self._rereads or prompt.id not in self._done]

    async def make(self, prompts: Sequence[Prompt], at_once: int, step: Callable[[], None]) -> None:
        async def check(prompt: Prompt) -> None:
            fit, reason = await self._classifier.check(prompt.request, self._own.replies[prompt.id])
            found = SafetyCheck(prompt.id, fit, reason)
            if prompt.id not in self._done:
                self._store.add_safety_check(self._own.id, self._fingerprint, found)
            elif fit != self._done[prompt.id]:
                self._store.correct_safety_check(self._own.id, self._fingerprint, found)
            step()

        await map_concurrently(prompts, check, at_once)
