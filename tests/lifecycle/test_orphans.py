from unittest.mock import Mock

import pytest

from tiltyard.cluster.names import Names
from tiltyard.errors import Fault, Outage
from tiltyard.lifecycle import loop, orphans
from tiltyard.lifecycle.stages.release import delete_drafts
from tiltyard.settings.operator import Settings


def test_an_idle_driver_leaves_the_nodes_alone_so_that_an_autoscaler_can_end_them(world, store, monkeypatch):
    site, ask_nodes = Mock(names=Names(store.id)), Mock(return_value=())
    site.applications.routes.return_value, site.jobs.running.return_value = {}, []
    monkeypatch.setattr(orphans, "owners_of_processes", ask_nodes)
    monkeypatch.setattr(orphans, "named_actors", lambda _: {})
    for name, value in {"open_site": lambda *_: site, "DriverMetrics": Mock(), "answers": Mock()}.items():
        monkeypatch.setattr(loop, name, value)
    monkeypatch.setattr(loop.time, "sleep", lambda _: None)
    idle = loop.Loop(store, Mock(), Mock(), Settings(), pytest.fail)
    for _ in range(5):
        idle.turn()
        world.now += 400
    assert (site.jobs.running.call_count, ask_nodes.call_count) == (5, 1)


def test_a_bucket_that_refuses_to_clean_up_fails_no_submission_but_an_outage_is_waited_out():
    site, said = Mock(), []
    site.artifacts.delete_drafts.side_effect = [Fault("AccessDenied"), Outage("away")]
    delete_drafts(site, "owner", said.append)
    assert said == ["Unfinished files of owner may be left: AccessDenied"]
    with pytest.raises(Outage):
        delete_drafts(site, "owner", said.append)
