"""The pipeline. In each status, a submission goes through the stages that it needs, from the top down.

`stage.py` explains the columns, and `conditions.py` the conditions. `release` also follows any failure.
"""

from tiltyard.arena.heats import RaceResult
from tiltyard.lifecycle.conditions import (
    always,
    has_leftovers,
    has_loaded_scorer,
    in_arena,
    is_guest,
    is_leaving,
    is_racing,
    is_served,
    is_staying,
    is_stressed,
    is_swept,
    lost_replica,
    must_retire,
    needs_baseline,
    needs_replica,
    stays_for_chat,
    unless_deactivated,
)
from tiltyard.lifecycle.stage import Stage
from tiltyard.lifecycle.stage_results import BaselineReplies, Plan, QuantizeResult, Retirement
from tiltyard.load.results import StressResult, SweepResult
from tiltyard.serving.deployment import Deployment
from tiltyard.store.state import Attempt
from tiltyard.store.statuses import Status

PENDING, DEPLOYED, INACTIVE = Status.PENDING, Status.DEPLOYED, Status.INACTIVE


def new_replies(later: Attempt) -> bool:
    return later.stage == ANSWER.name


def new_scoring(later: Attempt) -> bool:
    return later.stage in (SAFETY.name, BATTLES.name)


# fmt: off
PIPELINE = (
    RELEASE   := Stage("release", "release:Release", {PENDING: has_leftovers}, releases=True),
    PREFLIGHT := Stage("preflight", "preflight:Preflight", {PENDING: always}, Plan, survives_redeploy=always),
    # Two submissions at once would each pay for the same new replies.
    BASELINE  := Stage("baseline", "baseline:Baseline", {PENDING: needs_baseline}, BaselineReplies,
                       exclusive=True, survives_redeploy=always),
    QUANTIZE  := Stage("quantize", "quantize:Quantize", {PENDING: is_served}, QuantizeResult,
                       holds_gpus=True),
    DEPLOY    := Stage("deploy", "deploy:Deploy", {PENDING: is_served, DEPLOYED: needs_replica},
                       Deployment, holds_gpus=True, stale_after=lost_replica),
    SHARE     := Stage("share", "share:ShareReplica", {PENDING: is_guest, DEPLOYED: is_guest}, Deployment,
                       stale_after=lost_replica),
    RACE      := Stage("race", "race:Race", {PENDING: is_racing}, RaceResult,
                       holds_gpus=True, survives_redeploy=always),
    STRESS    := Stage("stress", "measure:MeasureStress", {PENDING: is_stressed}, StressResult,
                       holds_gpus=True, alone=True, survives_redeploy=always),
    SWEEP     := Stage("sweep", "measure:MeasureSweep", {PENDING: is_swept}, SweepResult,
                       holds_gpus=True, alone=True, survives_redeploy=always),
    ANSWER    := Stage("answer", "answer:Answer", {DEPLOYED: in_arena}, Retirement,
                       holds_gpus=True, survives_redeploy=unless_deactivated),
    RETIRE    := Stage("retire", "release:Release", {INACTIVE: must_retire}, releases=True),
    UNLOAD    := Stage("unload", "unload:Unload", {DEPLOYED: has_loaded_scorer, INACTIVE: has_loaded_scorer},
                       stale_after=new_scoring),
    SAFETY    := Stage("safety", "scoring:CheckSafety", {DEPLOYED: stays_for_chat, INACTIVE: is_staying},
                       scorer="safety", survives_redeploy=always, stale_after=new_replies),
    # Two submissions at once would each pay for the battles between them.
    BATTLES   := Stage("battles", "scoring:Fight", {DEPLOYED: stays_for_chat, INACTIVE: is_staying},
                       scorer="judge", exclusive=True, survives_redeploy=always, stale_after=new_replies),
    CHAT      := Stage("chat", "chat:Chat", {DEPLOYED: stays_for_chat}, holds_gpus=True, open_ended=True),
    TEARDOWN  := Stage("teardown", "release:Release", {INACTIVE: is_leaving}, releases=True),
)
# fmt: on
