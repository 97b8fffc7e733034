from types import SimpleNamespace

from trackers import console


def test_piped_lines_of_a_slow_run_show_the_latest_training_return(monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=lambda: seconds)
    monkeypatch.setattr(console, "time", clock)
    seconds = 0
    shown = console.Console(1000)
    shown({"generation": 1, "frames": 100, "frames_per_second": 25, "test_return": -8.0})
    shown({"generation": 2, "frames": 200, "frames_per_second": 25, "test_return": None, "train_return": 350})

    seconds = 4
    shown.on_steps(50, 0)
    assert capsys.readouterr().out.splitlines()[-1] == "250/1,000 frames  score -8  training return 350"
