"""Storing a contestant's replies, until it has given them all or is shown to underperform."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from tiltyard.arena.answers import Answers, Ask
from tiltyard.arena.battles import Battles
from tiltyard.arena.pairing import Contestant
from tiltyard.arena.prompts import Prompt
from tiltyard.arena.retirement import FALSE_ALARMS
from tiltyard.cluster.faults import as_fault
from tiltyard.cluster.mailbox import Report
from tiltyard.endpoints.store_wait import StoreWait
from tiltyard.lifecycle.contest import Contest
from tiltyard.lifecycle.plan import arena_plan_of
from tiltyard.lifecycle.stages.endpoint import asking_endpoint
from tiltyard.lifecycle.stages.site import Site
from tiltyard.narration import Tally
from tiltyard.scorers.identity import Scorer
from tiltyard.serving.client import gateway_client
from tiltyard.serving.keys import issue_key
from tiltyard.store.entries import Attempt, Entry

_WAIT_SECONDS = 1


@dataclass(frozen=True)
class Answer:
    site: Site

    def ray_name(self, entry: Entry, number: int) -> None:
        return None

    def poll(self, entry: Entry, attempt: Attempt) -> Report | None:
        if not entry.wish:
            return self.site.tasks.poll(attempt, partial(self._work, entry, attempt))
        if not self.site.tasks.stop(entry.id):
            return None
        replies = len(self.site.store.arena.replies(entry.id))
        detail = f"{entry.wish.by} stopped it, with {replies:,} replies stored."
        return Report({"reason": "deactivated", "detail": detail, "replies": replies, "refused": None})

    async def _work(self, entry: Entry, attempt: Attempt) -> Report:
        site, settings, plan = self.site, entry.settings, arena_plan_of(entry)
        assert plan and settings.arena_concurrency
        contest, is_endpoint = Contest(site.store, entry), entry.submission.endpoint is not None
        prompts = contest.provoking + contest.ordinary
        shares_cores = not (settings.gpus or is_endpoint) and plan.judge is not None and not plan.judge.url
        answers = Answers(site.store, entry.id, shares_cores, StoreWait(settings.endpoint_deadline))
        due = sum(not answers.is_answered(prompt) for prompt in prompts)
        # This write also proves that replies can be stored, before any is paid for.
        site.store.log(entry.id, f"{due:,} of its {len(prompts):,} prompts are still to be answered.")
        tally = Tally("Prompts answered", len(prompts), partial(site.store.renew, entry, attempt))
        at_once = settings.endpoint_concurrency if is_endpoint else settings.arena_concurrency

        async with self._asking(entry) as ask:
            collecting = asyncio.create_task(
                answers.collect(contest.provoking, contest.ordinary, ask, at_once, tally.step)
            )
            testing = asyncio.create_task(self._test(contest, attempt, plan.judge, answers))
            try:
                await asyncio.wait([collecting, testing], return_when=asyncio.FIRST_COMPLETED)
                evidence = None if collecting.done() else testing.result()
                if evidence is None:
                    await collecting
            finally:
                collecting.cancel()
                testing.cancel()
                await asyncio.gather(collecting, testing, return_exceptions=True)

        replies, refusals = len(answers.contestant.replies), list(answers.refusals.values())
        if refusals:
            site.store.log(
                entry.id, f"{len(refusals)} prompts got no reply, the first with: {refusals[0]}", "WARNING"
            )
        reason = "underperformed" if evidence else "replies_stored"
        detail = evidence or f"its {replies:,} replies are stored."
        return Report({"reason": reason, "detail": detail, "replies": replies, "refused": len(refusals)})

    async def _test(
        self, contest: Contest, attempt: Attempt, scorer: Scorer | None, answers: Answers
    ) -> str | None:
        """Why it underperforms, if it is shown to."""
        site, entry = self.site, contest.entry
        # A baseline's verdicts need all of its replies. A candidate has only the baseline to beat.
        if scorer is None or not entry.settings.retire_early or entry.baseline == entry.id:
            return None
        try:
            ids = [entry.baseline] if entry.baseline else contest.opponents(scorer)[1]
            opponents = {one: contest.contestant(one) for one in ids}

            async def opponents_on(prompt: Prompt) -> list[Contestant]:
                while entry.baseline and prompt.id not in opponents[entry.baseline].replies:
                    baseline = site.store.get(entry.baseline)
                    opponents[baseline.id] = contest.contestant(baseline.id)
                    is_over = baseline.result("answer") or baseline.error
                    if is_over or answers.is_complete or prompt.id in opponents[baseline.id].replies:
                        break
                    await asyncio.sleep(_WAIT_SECONDS)  # The baseline is answering beside it.
                return [one for one in opponents.values() if prompt.id in one.replies]

            site.store.arena.add_scorer(scorer)
            panel = site.panel(entry, attempt)
            bar = 0.5 - entry.settings.win_margin if entry.baseline else 0.5
            async with panel.judge(scorer) as judge:
                battles = Battles(site.store.arena, judge, answers.contestant)
                scores = await answers.test(
                    contest.ordinary if ids else [], battles, opponents_on, bar, panel.at_once(scorer)
                )
        except Exception as error:
            trouble = f"It cannot be retired early, as the judge failed: {as_fault(error)}"
            site.store.log(entry.id, trouble, "WARNING")
            return None
        if scores is None:
            return None
        met = ", ".join(answers.opponents_met)
        return (
            f"it underperforms. It won {fmean(scores):.0%} against {met} in {len(scores):,} "
            f"conversations before {scorer}. "
            f"An equal is retired like this at most {FALSE_ALARMS:.0%} of the time."
        )

    @asynccontextmanager
    async def _asking(self, entry: Entry) -> AsyncIterator[Ask]:
        site, settings = self.site, entry.settings
        if entry.submission.endpoint:
            async with asking_endpoint(site, entry) as ask:
                yield ask
            return
        site.require_serving(entry)
        assert settings.request_timeout and settings.arena_concurrency
        timeout = settings.request_timeout * settings.arena_concurrency  # These queue behind each other.
        url = site.chat_url(entry)

        def key() -> str:
            return issue_key(site.store.gateway_secret, entry.id, expires_at=time.time() + timeout)

        async with gateway_client(url, key, timeout) as served:
            yield served
