"""The driver on a real store, with a clock and stages that the test controls."""

import time
from types import SimpleNamespace

from tiltyard.artifacts.local import LocalArtifactStore
from tiltyard.artifacts.sources import Source
from tiltyard.cluster.connection import Cluster
from tiltyard.cluster.local import free_port
from tiltyard.cluster.output import StageOutput
from tiltyard.errors import Fault
from tiltyard.lifecycle.driver import Driver
from tiltyard.lifecycle.pipeline import PIPELINE
from tiltyard.lifecycle.plan import ModelPlan
from tiltyard.lifecycle.stage_results import ArenaPlan, Retirement
from tiltyard.quantization.recipes import Recipe
from tiltyard.scorers.identity import Scorer

LIFE = ["preflight", "quantize", "deploy", "stress", "sweep", "teardown"]
ARENA = ["answer", "retire", "safety", "battles"]
NAMED_IN_RAY = {"quantize", "deploy", "stress", "sweep", "safety", "battles", "chat"}
LOST = Fault("node lost", transient=True)


def retirement(reason="replies_stored", replies=5, detail=""):
    return Retirement(reason=reason, detail=detail, replies=replies, refused=0)


def planned(arena):
    """A plan that suits every kind of submission."""
    model = Recipe.of(Source(repo="org/model", version="1", description=(), weights=()), "none")
    figures = {"engine": "transformers", "architecture": "LlamaForCausalLM", "parameters": 1000}
    return ModelPlan(submission={"model_repo": "org/model"}, model=model, reward=None, arena=arena, **figures)


class Script:
    """Every stage succeeds, except as `outcomes` says: errors to raise in turn, or None to never end."""

    def __init__(self):
        self.outcomes, self.results = {"chat": None}, {}

    def ray_name(self, state, number):
        return f"{state.id}-{number}"

    def poll(self, state, attempt):
        if attempt.stage == "answer" and state.stop_request:
            return StageOutput(retirement("deactivated"))
        outcomes = self.outcomes.get(attempt.stage, [])
        if outcomes:
            raise outcomes.pop(0)
        return None if outcomes is None else StageOutput(self.results.get(attempt.stage))


class World:
    def __init__(self, store, home, monkeypatch):
        self.store, self.script, self.now = store, Script(), time.time()
        self.address = f"127.0.0.1:{free_port()}"
        self.artifacts = LocalArtifactStore(home / "artifacts")
        monkeypatch.setattr(time, "time", lambda: self.now)

    def tick(self, count, gpus=0):
        """Each tick is a new driver's, so nothing can be remembered outside the store."""
        for _ in range(count):
            self.now += 1
            self.driver(gpus).tick()

    def until(self, condition, gpus=1):
        for _ in range(200):
            if condition():
                return
            self.tick(1, gpus)
        raise AssertionError([(state.status, self.stages(state.id)) for state in self.store.all()])

    def is_in(self, submission_id, stage):
        running = self.store.get(submission_id).running
        return running is not None and running.stage == stage

    def driver(self, gpus=0):
        """With `gpus` None, it has joined no cluster."""
        on_a_thread = SimpleNamespace(poll=self.script.poll, ray_name=lambda *_: None)
        stages = {
            stage.name: self.script if stage.name in NAMED_IN_RAY else on_a_thread for stage in PIPELINE
        }
        if gpus is None:
            return Driver(self.store, None, stages, None)
        return Driver(self.store, self.artifacts, stages, Cluster(self.address, "", gpus))

    def stages(self, submission_id):
        return [attempt.stage for attempt in self.store.get(submission_id).attempts]


def in_the_arena(world, judge_url=None, safety_url=None, kind="classifier", scorer_gpus=0):
    judge, safety = (
        Scorer(role=role, kind="endpoint" if url else kind, model="m", url=url)
        for role, url in (("judge", judge_url), ("safety", safety_url))
    )
    placements = {scorer.role: {"gpus": scorer_gpus} for scorer in (judge, safety) if not scorer.url}
    world.script.results = {
        "preflight": planned(ArenaPlan(judge=judge, safety=safety, provoking="f", placements=placements)),
        "answer": retirement(detail="it underperforms."),
    }
