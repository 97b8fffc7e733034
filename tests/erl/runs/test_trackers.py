"""MLflow and Weights & Biases, on local files only."""

import json
import os
import sys
import threading
import types
from pathlib import Path

import pytest

import erl
from erl.runs import mirrors
from erl.studies import compare
from erl.studies.execution import in_this_process
from tests.runs import assert_same_run, log, tiny
from tests.stopped_runs import Crash, crash_after
from trackers import records

SECRET = "sk-4f9a8b7c6d5e4f3a"
SPHERE = {"objective": "sphere,genes=3", "population": 10, "frames": 200, "checkpoint_every": 70}
KEYED_ENV = "import gymnasium\ndef make(api_key, **more):\n    return gymnasium.make('Pendulum-v1', **more)\n"


@pytest.fixture(autouse=True)
def local_only(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("WANDB_", "MLFLOW_"))]:
        monkeypatch.delenv(name)
    variables = {
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
    variables |= {f"WANDB_{kind}_DIR": str(tmp_path / "home") for kind in ("CONFIG", "CACHE", "DATA")}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    yield
    if hasattr(wandb := sys.modules.get("wandb"), "teardown"):
        wandb.teardown()


def wandb_messages(run):
    """An offline record is a LevelDB log: blocks of 32 KiB, and in them pieces with a header of 7 bytes."""
    from wandb.proto.wandb_internal_pb2 import Record

    (file,) = run.glob("wandb/offline-run-*/*.wandb")
    data, at, message, messages = file.read_bytes(), 7, b"", []
    while at < len(data):
        if (room := -at % 32768) < 7:
            at += room
        size, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        message, at = message + data[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):  # a whole message, or the last piece of one
            messages.append(Record.FromString(message))
            message = b""
    return messages


def wandb_points(run, name):
    rows = [
        {item.key or item.nested_key[0]: json.loads(item.value_json) for item in each.history.item}
        for each in wandb_messages(run)
        if each.HasField("history")
    ]
    return [(row["_step"], row[name]) for row in rows if name in row]


def logged_points(table, column):
    return list(table[["frames", column]].dropna().itertuples(index=False, name=None))


def test_a_resumed_run_continues_one_record_with_each_point_once_and_no_secret(tmp_path, caplog):
    mlflow, _ = pytest.importorskip("mlflow"), pytest.importorskip("wandb")
    (tmp_path / "keyed.py").write_text(KEYED_ENV)
    run, env = tmp_path / "run", f"{tmp_path}/keyed.py:make"
    settings = {"env": env, "env_kwargs": {"api_key": SECRET}, "transfer_env": f"{env},api_key={SECRET},g=5"}
    settings |= {"mlflow": True, "wandb": True, "eval_every": 200, "checkpoint_every": 500}
    with pytest.raises(Crash):  # after its checkpoint, so that some steps are played twice
        erl.train(tiny(run, **settings), on_generation=crash_after(1000))
    client = mlflow.MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    experiment = [client.get_experiment_by_name("erl-engine").experiment_id]
    assert [each.info.status for each in client.search_runs(experiment)] == ["FAILED"]
    first_id = next(each.run.run_id for each in wandb_messages(run) if each.HasField("run"))

    erl.resume(run, frames=1400)
    assert "no longer copied" not in caplog.text
    (record,) = client.search_runs(experiment)
    learners = log(run, "learners")
    for name, table in {
        "progress/test_return": log(run),
        "progress/generation": log(run),
        "learners/updates/td3-1": learners[learners["learner"] == "td3-1"],
    }.items():
        points = [(each.step, each.value) for each in client.get_metric_history(record.info.run_id, name)]
        assert sorted(points) == wandb_points(run, name) == logged_points(table, name.split("/")[1]) != []
    assert (record.info.status, record.info.run_name) == ("FINISHED", "run")
    assert (record.data.params["env"], record.data.tags["frames"]) == ("keyed.py:make", "1400")
    assert any(name.startswith("transfer/test_return/") for name in record.data.metrics)
    assert client.list_artifacts(record.info.run_id) == []

    messages = wandb_messages(run)
    assert {each.run.run_id for each in messages if each.HasField("run")} == {first_id}
    kinds = {each.WhichOneof("record_type") for each in messages}
    assert not kinds & {"output", "output_raw", "files", "artifact", "stats", "environment"}
    for sent in (str(record.to_dictionary()), str(messages)):
        assert "ERL_API_KEY" in sent and tmp_path.name not in sent.replace(record.info.artifact_uri, "")
    files = [tmp_path / "mlflow.db", *(each for each in run.glob("wandb/**/*") if each.is_file())]
    assert [file for file in files if SECRET.encode() in file.read_bytes()] == []


@pytest.fixture
def fake_wandb(monkeypatch):
    """The steps that it is sent, and the options that it is opened with. Its record has reached step 100."""
    steps, options = [], {}
    record = types.SimpleNamespace(step=101, log=lambda _, step, commit: steps.append(step), finish=dict)
    fake = types.SimpleNamespace(
        init=lambda **given: options.update(given) or record, Settings=dict, __spec__=1
    )
    monkeypatch.setitem(sys.modules, "wandb", fake)
    return steps, options


@pytest.mark.parametrize(("variable", "mode"), [(None, "offline"), ("online", None)])
def test_an_offline_record_stays_offline_unless_the_user_says_otherwise(
    tmp_path, monkeypatch, fake_wandb, variable, mode
):
    erl.train(erl.Config(**SPHERE, out="run"))
    (tmp_path / "run" / "wandb" / "offline-run-1").mkdir(parents=True)
    monkeypatch.delenv("WANDB_MODE")
    if variable:
        monkeypatch.setenv("WANDB_MODE", variable)
    erl.resume("run", wandb=True)
    assert fake_wandb[1]["settings"].get("mode") == mode


def test_wandb_gets_only_the_steps_that_its_server_lacks_and_obeys_the_users_variables(
    monkeypatch, fake_wandb
):
    steps, options = fake_wandb
    monkeypatch.setenv("WANDB_CONSOLE", "wrap")
    erl.train(erl.Config(**SPHERE, out="run"))
    erl.resume("run", wandb=True)
    assert steps == [frames for frames in log("run")["frames"] if frames > 100] != []
    assert "console" not in options["settings"] and options["settings"]["save_code"] is False


class Record:
    """A tracker that keeps its steps in a list, and has a fault in one method."""

    def __init__(self, fault=""):
        self.fault, self.steps, self.endings, self.released = fault, [], [], threading.Event()

    def mirror(self, folder, config):
        self.may_fail("open")
        return records.RecordMirror(self, str)

    def may_fail(self, method):
        if self.fault == method:
            raise ConnectionError(f"refused by https://me:{SECRET}@tracker.invalid")

    def send(self, steps):
        if self.fault == "silence":
            self.released.wait()
        self.may_fail("send")
        self.steps += steps

    def end(self, ending):
        self.may_fail("end")
        self.endings.append(ending)


@pytest.mark.parametrize("fault", ["open", "send", "end", "silence"])
def test_a_tracker_that_fails_costs_one_warning(monkeypatch, caplog, fault):
    pytest.importorskip("mlflow")
    monkeypatch.setitem(mirrors._MIRRORS, "mlflow", (record := Record(fault)).mirror)
    monkeypatch.setattr(records, "_SECONDS_BETWEEN_BATCHES", 0.001)
    monkeypatch.setattr(records, "_SECONDS_TO_WAIT_FOR_AN_ANSWER", 0.2 if fault == "silence" else 60)
    erl.train(erl.Config(**SPHERE, out="plain"))
    assert erl.train(erl.Config(**SPHERE, mlflow=True, out="tracked")).finished
    record.released.set()
    assert_same_run("plain", "tracked")
    assert caplog.text.count("erl resume tracked --mlflow") == 1 and SECRET not in caplog.text


def test_a_run_that_is_stopped_sends_its_last_score(monkeypatch):
    pytest.importorskip("mlflow")
    monkeypatch.setitem(mirrors._MIRRORS, "mlflow", (record := Record()).mirror)

    def stop(row):
        if row["generation"] == 3:
            assert row["test_return"] is None
            raise erl.Stop

    run = erl.train(erl.Config(**SPHERE, eval_every=1000, mlflow=True, out="run"), on_generation=stop)
    assert record.endings == ["stopped"]
    assert [frames for frames, _ in record.steps] == list(log("run")["frames"])
    assert record.steps[-1][1]["progress/test_return"] == run.test_return


def test_repeating_a_study_sends_only_what_a_failed_tracker_lacks(monkeypatch):
    pytest.importorskip("mlflow")
    monkeypatch.setitem(mirrors._MIRRORS, "mlflow", (record := Record("send")).mirror)
    monkeypatch.setattr("erl.studies.running.executor_for", lambda *_: in_this_process)
    monkeypatch.setattr("erl.studies.running.write_results", lambda *_: None)
    study = SPHERE | {"selection": ["rank"], "seeds": 1, "mlflow": True}
    compare(**study)
    record.fault = ""
    compare(**study)
    compare(**study)
    assert [frames for frames, _ in record.steps] == list(log(next(Path().rglob("seed-0")))["frames"])


@pytest.mark.parametrize("name", ["mlflow", "wandb", "tensorboard"])
def test_a_missing_package_is_refused_before_the_folder_is_made(tmp_path, monkeypatch, name):
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(erl.InputError, match=f'extra {name}, run: pip install "{name}'):
        erl.train(erl.Config(**SPHERE, out="run", **{name: True}))
    assert not (tmp_path / "run").exists()
