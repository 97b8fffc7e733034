"""Keys, tokens and passwords reach the user's code, and no file or message. Every value here is made up."""

import functools
import json
import shlex
import shutil
import sys
import traceback
from pathlib import Path

import pytest

import erl
from erl.cli import main
from erl.envs.making import EnvSource
from erl.masking import is_secret, masked, shareable
from erl.settings import secrets
from tests.runs import ROOT, UNPROBED, assert_same_run, tiny

SECRET = "made-up-0123456789"
CODE = """
import gymnasium

def require(value):
    assert value == "made-up-" + "0123456789", value

def make(api_key, g=10.0, login=None):
    require(api_key)
    if login:
        require(login["password"])
        assert login["user"] == "me"
    return gymnasium.make("Pendulum-v1", g=g)

def wrap(env, token):
    require(token)
    return gymnasium.Wrapper(env)

def pick(fitness, count, rng, *, password):
    require(password)
    return rng.integers(len(fitness), size=count)

def score(genomes, rng, *, api_key):
    require(api_key)
    return genomes.sum(axis=1)

def net(space, outputs, hf_token):
    import torch
    require(hf_token)
    return torch.nn.Linear(3, outputs)
"""
SMALL = UNPROBED | {"frames": 80, "learners": "none", "population": 2}
KEYWORDS = {"api_key": SECRET, "g": 5.0, "login": {"user": "me", "password": SECRET}}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("mine.py").write_text(CODE)


def holders(text=SECRET, pattern="**/*"):
    return [
        str(file) for file in Path().glob(pattern) if file.is_file() and text.encode() in file.read_bytes()
    ]


def as_a_new_process():
    secrets._given.clear()
    secrets.IN_USE.clear()


@pytest.mark.parametrize(
    "name",
    [
        "api_key",
        "apiKey",
        "APIKEY",
        "x-api-key",
        "token",
        "access_token",
        "hf_token",
        "password",
        "db_passwd",
        "client_secret",
        "key",
        "openai_key",
        "aws_secret_access_key",
        "Authorization",
        "credentials",
        "api_keys",
        "PGPASSWORD",
        "clientsecret",
        "db_pass",
        "pw",
        "creds",
        "jwt",
        "mytoken",
    ],
)
def test_names_of_secrets(name):
    assert is_secret(name, SECRET)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("password", "swordfish", True),
        ("password", 1234, True),
        ("api_key", "abc", True),
        ("url", "postgres://me:swordfish@db/plant", True),
        ("url", "https://sim/run?token=abc&n=1", True),
        ("url", "https://sim:8080/run?n=1", False),
        ("url", "https://0123456789abcdef0123@sim/run", True),
        ("url", "ssh://git@sim/run", False),
        ("database", "host=db user=me password=swordfish", True),
        ("database", "Pwd=swordfish;Server=db", True),
        ("database", "host=db user=me", False),
        ("command", "sim --token swordfish --fast", True),
        ("command", "sim --fast 2", False),
        ("options", '{"api_key": "swordfish"}', True),
        ("header", "Bearer swordfish", True),
        ("prompt", "The password: ask the guard", False),
        ("hf_token", "swordfish", True),
        ("model_key", "sk-swordfish", True),
        ("can_pass", 1, False),
        ("monkey", "gibbon", False),
        ("goal_key", "desired_goal", False),
        ("key", "pixels", False),
        ("pad_token", "<pad>", False),
        ("max_tokens", 512, False),
        ("has_key", True, False),
        ("secret", 3, False),
        ("api_key", None, False),
        ("api_key_file", "keys/sim.txt", False),
        ("keyboard", "qwerty-2000x", False),
    ],
)
def test_a_value_decides_where_a_name_could_mean_either(name, value, expected):
    assert is_secret(name, value) == expected


def test_a_run_stores_no_secret_and_takes_it_again(monkeypatch, capsys):
    settings = SMALL | {"env": "mine.py:make", "env_kwargs": KEYWORDS}
    run = erl.train(tiny("run", **settings))
    assert erl.evaluate("run")["mean"] == run.test_return  # the process that trained it still knows
    assert SECRET not in repr(run)
    as_a_new_process()
    assert main(["evaluate", "run"]) == main(["resume", "run", "--frames", "120"]) == 2
    assert (
        capsys.readouterr().err.count(
            "environment variable ERL_API_KEY, or give the keyword with --env-kwargs"
        )
        == 2
    )

    again = json.dumps({"api_key": SECRET, "login": {"password": SECRET}})
    assert erl.evaluate("run", env_kwargs=json.loads(again))["mean"] == run.test_return
    assert main(["resume", "run", "--frames", "120", "--env-kwargs", again]) == 0
    as_a_new_process()
    monkeypatch.setenv("ERL_API_KEY", SECRET)
    monkeypatch.setenv("ERL_LOGIN_PASSWORD", SECRET)
    assert main(["resume", "run", "--frames", "160"]) == main(["evaluate", "run"]) == 0
    assert main(["--config", "run/config.toml", "--out", "whole"]) == 0
    assert_same_run("run", "whole")
    assert holders() == [] and SECRET not in str(capsys.readouterr())


def test_resuming_takes_no_other_keyword():
    erl.train(tiny("run", **SMALL, env="mine.py:make", env_kwargs=KEYWORDS))
    with pytest.raises(erl.InputError, match="env_kwargs cannot change"):
        erl.resume("run", frames=120, env_kwargs=KEYWORDS | {"g": 6.0})


@pytest.mark.parametrize(
    ("settings", "variable"),
    [
        ({"wrapper": f"mine.py:wrap,token={SECRET}"}, "ERL_WRAPPER_TOKEN"),
        ({"selection": f"mine.py:pick,password={SECRET}"}, "ERL_SELECTION_PASSWORD"),
        ({"network": f"mine.py:net,hf_token={SECRET}"}, "ERL_NETWORK_HF_TOKEN"),
        ({"objective": f"mine.py:score,genes=2,api_key={SECRET}"}, "ERL_API_KEY"),
        ({"objective": "mine.py:score,genes=2", "objective_kwargs": {"api_key": SECRET}}, "ERL_API_KEY"),
    ],
    ids=["wrapper", "selection", "network", "objective", "objective_kwargs"],
)
def test_a_secret_in_any_setting_comes_back_from_its_variable(monkeypatch, settings, variable):
    erl.train(
        erl.Config(**settings, frames=80, out="run")
        if "objective" in settings
        else tiny("run", **SMALL | settings)
    )
    as_a_new_process()
    with pytest.raises(erl.InputError, match=variable):
        erl.resume("run", frames=120)
    monkeypatch.setenv(variable, SECRET)
    assert erl.resume("run", frames=120).test_return == erl.evaluate("run")["mean"]
    assert holders() == []


def test_a_stored_file_cannot_read_other_variables(monkeypatch):
    monkeypatch.setenv("OTHER_KEY", SECRET)
    assert secrets.revealed("env_kwargs", {"api_key": "${OTHER_KEY}"}) == {"api_key": "${OTHER_KEY}"}


def test_a_secret_that_is_a_number_comes_back_as_one(monkeypatch):
    monkeypatch.setenv("ERL_PASSWORD", "1234")
    assert secrets.revealed("env_kwargs", secrets.hidden("env_kwargs", {"password": 1234})) == {
        "password": 1234
    }


def test_a_study_stores_no_secret_or_folder_and_is_extended(capsys):
    objective = f"{Path('mine.py').absolute()}:score,genes=2,api_key={SECRET}"
    command = ["compare", "--objective", objective, "--selection", f"mine.py:pick,password={SECRET}", "rank"]
    for frames in ("40", "80"):
        assert main([*command, "--seeds", "1", "--jobs", "1", "--out", "study", "--frames", frames]) == 0
    assert holders() == [] and SECRET not in str(capsys.readouterr())
    assert not [file for file in Path().rglob("*") if SECRET[-10:] in file.name]
    results = [*holders(str(Path.cwd()), "study/*"), *holders(str(Path.cwd()), "study/[ft]*/*")]
    assert results in ([], ["study/study.json"])


def test_an_export_holds_no_secret_and_no_folder():
    pytest.importorskip("onnxruntime")
    erl.train(
        tiny("run", **SMALL, env="mine.py:make", env_kwargs=KEYWORDS, wrapper=f"mine.py:wrap,token={SECRET}")
    )
    assert main(["export", "run"]) == main(["plot", str(Path("run").absolute()), "--to", "plot.svg"]) == 0
    assert holders() == holders(str(Path.cwd()), "**/*.onnx") == holders(str(Path.cwd()), "*.svg") == []
    assert holders("mine.py:make", "**/*.onnx") == ["run/policy.onnx"]


def test_what_is_made_from_an_old_run_holds_no_secret():
    pytest.importorskip("onnxruntime")
    shutil.copytree(ROOT / "tests/stored_runs/commit-2260831/masked", "run")
    erl.load_policy("run").save("new/policy.safetensors")
    assert main(["export", "run", "--to", "new/policy.onnx"]) == 0
    assert holders(pattern="run/policy.*") and not holders(pattern="new/*")


@pytest.mark.parametrize(
    "words",
    [
        ["--env", "Pendulum-v1", "--env-kwargs", json.dumps({"api_key": "first-made-up"})],
        ["--env", "Pendulum-v1", "--env-kwargs", '{"api_key": "second-made-up"'],
        ["--env", "Pendulum-v1", "--env-kwargs", "{api_key:", '"api_key":"third-made-up"}'],
        ["--env", "mine.py:make", "--env-kwargs", json.dumps({"api_key": "fourth-made-up"})],
        ["--env", "Pendulum-v1", "--wrapper", "mine.py:wrap,token=fifth-made-up,token=1"],
        ["--config", "broken.toml"],
    ],
)
def test_no_error_shows_a_secret(capsys, words):
    Path("broken.toml").write_text('env_kwargs = { api_key = "sixth-made-up" \n')
    assert main(words) == 2
    assert "-made-up" not in str(capsys.readouterr())


def test_no_traceback_shows_a_secret():
    config = tiny("run", env_kwargs={"api_key": SECRET})
    with pytest.raises(erl.InputError) as caught:
        erl.train(config)
    assert "api_key" in (text := "".join(traceback.format_exception(caught.value))) and SECRET not in text


def test_ordinary_messages_are_not_masked():
    for text in (
        "Write NAME,key=value.",
        "KeyError: 'token'",
        "no such password: give one",
        "api_key=${ERL_API_KEY}",
    ):
        assert masked(text) == text


def test_shared_text_keeps_only_the_last_name_of_an_absolute_path():
    names = ["/home/me/my project/env.py:Env", r"C:\Users\me\env.py:Env", "~/work/env.py:Env"]
    assert set(shareable(names)) == {"env.py:Env"}
    assert shareable({"a": 'gan,data="/home/me/t.csv",rounds=2'}) == {"a": 'gan,data="t.csv",rounds=2'}
    kept = ["erl/Catch-v0", "data/t.csv", "https://host/a/b", "1/2"]
    assert shareable(kept) == kept


def test_check_shows_no_secret_and_its_command_takes_them_from_variables(monkeypatch, capsys):
    flags = ["--env-kwargs", json.dumps(KEYWORDS), "--wrapper", f"mine.py:wrap,token={SECRET}"]
    assert main(["check", "mine.py:make", *flags, "--max-episode-steps", "5"]) == 0
    shown = "".join(capsys.readouterr())
    assert SECRET[:10] not in shown
    for variable in ("ERL_API_KEY", "ERL_LOGIN_PASSWORD", "ERL_WRAPPER_TOKEN"):
        monkeypatch.setenv(variable, SECRET)
    command = shlex.split(shown.partition("Command")[2])[1:]
    assert main([*command, "--frames", "20", "--learners", "none", "--workers", "0", "--out", "run"]) == 0
    assert main(["check", "mine.py:make", "--env-kwargs", '{"api_key": "${ERL_API_KEY}"}']) == 0


def test_the_logs_name_a_transfer_environment_without_its_secret(monkeypatch, caplog):
    caplog.set_level("INFO")
    transfer = ["Pendulum-v1", f"mine.py:make,g=5,api_key={SECRET}"]
    erl.train(tiny("run", frames=80, learners="none", population=2, transfer_env=transfer))
    as_a_new_process()
    monkeypatch.setenv("ERL_TRANSFER_ENV_2_API_KEY", SECRET)
    names = erl.resume("run", frames=120).log("transfer").env
    assert names.nunique() == 2 and "ERL_TRANSFER_ENV_2_API_KEY" in names.iloc[-1]
    assert not holders() and SECRET[:10] not in caplog.text


def test_an_item_is_named_by_the_flag_or_header_before_it():
    keywords = {"args": ["--fast", "2", "--token", SECRET], "headers": [("X-Api-Key", SECRET)]}
    assert secrets.hidden("env_kwargs", keywords) == {
        "args": ["--fast", "2", "--token", "${ERL_ARGS_3}"],
        "headers": [("X-Api-Key", "${ERL_HEADERS_0_1}")],
    }


def test_a_list_or_a_dict_of_secrets_counts_as_only_secrets():
    keywords = {"api_keys": [SECRET], "credentials": {"user": "me"}, "g": 5}
    assert secrets.without_secrets(keywords) == {"g": 5}


def test_a_printed_config_and_a_partials_name_show_no_secret():
    env = functools.partial(dict, api_key="seventh-made-up")
    config = erl.Config(env="Pendulum-v1", env_kwargs={"token": "eighth-made-up"})
    assert "-made-up" not in EnvSource(env).name + str(config) + repr(config)


def test_the_copy_of_a_script_that_spells_the_secret_out_holds_none(monkeypatch, caplog):
    Path("mine.py").write_text(f'{CODE}\nKEYWORDS = {{"api_key": "{SECRET}"}}\n')
    erl.train(tiny("run", **SMALL, env="mine.py:make", env_kwargs={"api_key": SECRET}))
    erl.resume("run", frames=120)
    assert holders() == ["mine.py"] and "Changed since" not in caplog.text
    Path("mine.py").write_text(Path("mine.py").read_text().replace("g=10.0", "g=9.0"))
    erl.resume("run", frames=160)
    assert "Changed since" in caplog.text


class Client:
    def __init__(self, api_key):
        self.session = {"Authorization": f"Bearer {api_key}", "calls": 0}

    def __call__(self, fitness, count, rng):
        assert self.session["Authorization"] == "Bearer ninth-made-up"
        self.session["calls"] += 1
        return (rng.integers(len(fitness), size=count) + self.session["calls"]) % len(fitness)


LAZY_CLIENT = """
SESSION = {}

def cached(genomes, rng, *, api_key):
    if not SESSION:
        SESSION.update(address=f"sim/{api_key}/run", calls=0)
    assert SESSION["address"] == f"sim/{api_key}/run"
    SESSION["calls"] += 1
    return genomes.sum(axis=1)
"""


def test_a_checkpoint_holds_no_secret_from_the_variables_of_the_users_code(monkeypatch):
    Path("client.py").write_text(LAZY_CLIENT)
    objective = f"client.py:cached,genes=2,api_key={SECRET}"
    erl.train(erl.Config(objective=objective, selection=Client("ninth-made-up"), frames=300, out="run"))
    assert holders("calls", "run/checkpoints/*") and holders() == holders("ninth-made-up") == []
    as_a_new_process()
    monkeypatch.setenv("ERL_API_KEY", "a-newer-key")
    assert erl.resume("run", frames=400, selection=Client("ninth-made-up")).finished
