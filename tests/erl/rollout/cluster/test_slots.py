"""A slot's versions, against a fake Ray that runs its actors in this process."""

import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from erl.rollout.cluster import node, slots


@pytest.mark.parametrize("uses_torch", [False, True])
def test_another_torch_on_a_node_is_named_if_its_work_uses_torch(monkeypatch, caplog, uses_torch):
    slot_actor = node.SlotActor()
    methods = {
        name: SimpleNamespace(remote=getattr(slot_actor, name)) for name in ("identify", "call", "close")
    }
    actor = SimpleNamespace(**methods, open=SimpleNamespace(remote=lambda bundle: None))
    made = SimpleNamespace(options=lambda **resources: SimpleNamespace(remote=lambda: actor))
    calls = dict.fromkeys(("put", "get", "wait", "kill"), lambda value, timeout=None: value)
    monkeypatch.setattr(slots, "connected_ray", lambda: SimpleNamespace(**calls, remote=lambda kind: made))
    monkeypatch.setattr(slots, "installed_versions", lambda: {"torch": "2.13"})
    monkeypatch.setattr(node, "installed_versions", lambda: {"torch": "2.11"})
    monkeypatch.setattr(node, "sys", SimpleNamespace(modules={"torch": sys} if uses_torch else {}))
    slot_actor._service = SimpleNamespace(play=lambda: 7, close=lambda: None)
    with closing(slots.Slots(None, 1, slots.SlotResources(), 5)) as pool:
        assert pool.submit(lambda slot: slot.call("play")).result(30) == 7
    assert ("has torch 2.11, not 2.13" in caplog.text) == uses_torch
