import os

import erl
from erl.policies import champion_files
from erl.policies.champion_files import ChampionWriter


def test_quick_champions_are_written_at_once_and_synced_later(tmp_path, monkeypatch):
    config = erl.Config(env="erl/CartPole-v1", learners=(), frames=100, out=tmp_path / "run")
    run = erl.train(config)
    champions = [erl.load_policy(run.folder) for _ in range(3)]
    for frames, champion in enumerate(champions):
        champion.info["frames"] = frames
    synced, clock, file = set(), [0.0], tmp_path / "policy.safetensors"
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(champion_files.time, "monotonic", lambda: clock[0])
    writer = ChampionWriter(tmp_path)

    def is_synced(count, seconds, is_last=False):
        synced.clear()
        clock[0] = seconds
        writer.save(champions[:count], None, is_last)
        assert erl.load_policy(file).info["frames"] == count - 1
        return file.stat().st_ino in synced

    assert is_synced(1, 0)
    assert not is_synced(2, 0.1)
    assert is_synced(2, 5)
    assert not is_synced(3, 5.1)
    assert is_synced(3, 5.2, is_last=True)
