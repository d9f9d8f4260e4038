from unittest.mock import Mock

import pytest

from tiltyard.cluster.names import Names
from tiltyard.errors import Fault, Outage
from tiltyard.lifecycle import cluster_upkeep, orphans
from tiltyard.lifecycle.stages.release import delete_drafts


def test_an_idle_driver_leaves_the_nodes_alone_so_that_an_autoscaler_can_end_them(world, store, monkeypatch):
    context, ask_nodes = Mock(names=Names(store.id)), Mock(return_value=())
    context.applications.routes.return_value, context.jobs.running.return_value = {}, []
    monkeypatch.setattr(orphans, "owners_of_processes", ask_nodes)
    monkeypatch.setattr(orphans, "named_actors", lambda _: {})
    monkeypatch.setattr(cluster_upkeep, "DriverMetrics", Mock())
    idle = cluster_upkeep.ClusterUpkeep(context, pytest.fail)
    for _ in range(5):
        idle.after_tick([])
        world.now += 400
    assert (context.jobs.running.call_count, ask_nodes.call_count) == (5, 1)


def test_a_bucket_that_refuses_to_clean_up_fails_no_submission_but_an_outage_is_waited_out():
    context, log = Mock(), []
    context.artifacts.delete_drafts.side_effect = [Fault("AccessDenied"), Outage("away")]
    delete_drafts(context, "owner", log.append)
    assert log == ["Unfinished files of owner may be left: AccessDenied"]
    with pytest.raises(Outage):
        delete_drafts(context, "owner", log.append)
