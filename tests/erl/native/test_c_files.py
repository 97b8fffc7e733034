"""A user's C file as an environment: its mistakes, its Gymnasium form, and the runs that name it."""

import copy
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import erl
from erl.cli import main
from erl.envs.native.env import make_c_env
from erl.envs.task import open_task
from erl.plugins.c_files import read_with_includes
from erl.probes.copying import copying_problem
from erl.rollout.cluster.code_bundle import pack
from erl.runs.code_copies import changed_inputs
from erl.studies.digests import file_digests
from tests.runs import ROOT, UNPROBED, assert_same_run, log, tiny

WALK = Path(__file__).with_name("walk.c")
SMALL = """#include "erl_env.h"
#include "parts/reward.h"
struct Env { double x; };
static void env_setup(Env *env, ErlSetup *setup) {
    erl_observations(setup, 1, -9, 9);
    erl_continuous_actions(setup, 1, -1, 1);
    erl_time_limit(setup, 10);
}
static void env_reset(Env *env, ErlRandom *random) { env->x = erl_uniform(random, -1, 1); }
static ErlStep env_step(Env *env, const float *action, ErlRandom *random) {
    env->x += 0.2 * action[0];
    return (ErlStep){.reward = REWARD - fabs(env->x)};
}
static void env_observe(const Env *env, float *observation) { observation[0] = env->x; }
"""


@pytest.fixture
def file(tmp_path):
    """It includes a header from a folder below, which includes one from a folder above."""
    folder = tmp_path / "mine" / "my sim"
    (folder / "parts").mkdir(parents=True)
    (folder / "parts" / "reward.h").write_text('#include "../../bonus.h"\n#define REWARD BONUS\n')
    (folder.parent / "bonus.h").write_text("#define BONUS 0\n")
    (folder / "small.c").write_text(SMALL)
    return folder / "small.c"


def settings(out, env, **changes):
    return tiny(out, **{"env": str(env), "max_episode_steps": "auto", "frames": 400} | UNPROBED | changes)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("env->x += 0.2", "env->y += 0.2", r"my sim/small\.c:11:10: error: no member named 'y'"),
        (
            "static void env_observe",
            "static void observe",
            "'env_observe' has internal linkage but is not def",
        ),
        ("return (ErlStep)", "(void)(ErlStep)", "does not return a value"),
        ("env->x += 0.2", "double lost(void); env->x += lost()", "calls lost, which nothing defines"),
        ("erl_observations(setup, 1, -9, 9);", "", "declares no observation"),
        ("(setup, 1, -9, 9)", "(setup, 1, 9, -9)", "1 entries from 9 to -9"),
        ("(setup, 1, -9, 9)", "(setup, 2, -9, 9)", r"does not write observation\[1\]"),
        ("observation[0] =", "observation[0] = observation[1] =", r"env_observe writes observation\[1\]"),
        ("(setup, 1, -1, 1)", "(setup, 1, -1, INFINITY)", "without finite bounds"),
        ("erl_time_limit(setup, 10)", "erl_discrete_action(setup, 2)", "not with both"),
        ("erl_time_limit(setup, 10)", 'erl_info(setup, "x", &env->x, 2)', "no doubles inside its Env"),
    ],
)
def test_a_mistake_is_named(file, old, new, message):
    file.write_text(SMALL.replace(old, new))
    with pytest.raises(erl.InputError, match=message):
        make_c_env(file).reset()


def test_a_file_as_a_windows_editor_saves_it_plays_the_same(file):
    expected = make_c_env(file).reset(seed=1)[0]
    first, second, rest = SMALL.split("\n", 2)
    file.write_text("\n".join([second, first, "// 90° à gauche", rest]), "utf-8-sig", newline="\r\n")
    assert make_c_env(file).reset(seed=1)[0] == expected


def test_a_file_in_utf_16_is_refused_by_that_name(file):
    file.write_text(SMALL, "utf-16")
    with pytest.raises(erl.InputError, match=r"UTF-16.*not supported") as refusal:
        make_c_env(file)
    assert "built-in" not in str(refusal.value)


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (WALK, {"gian": 2}, "no option 'gian'. Did you mean.*gain.*Its options are gain, radius"),
        (WALK, {"gain": "high"}, "gain of walk.c is 'high'. Give a number"),
        ("erl/Acrobot-v1", {"g": 2}, "no option 'g'. It has no options"),
        (f"{WALK}:Walk", {}, "takes no name after it"),
        (WALK.with_name("walk.C"), {}, "end its name in lower-case .c"),
        (WALK.with_name("absent.c"), {}, "There is no file .*absent.c"),
    ],
)
def test_a_bad_name_or_option_is_refused(target, options, message):
    with pytest.raises(erl.InputError, match=message):
        open_task(str(target), options)


def test_options_that_are_kept_in_global_variables_stay_apart():
    envs = [make_c_env(WALK, gain=gain) for gain in (1, 3)]
    for env in envs:
        env.reset(seed=0)
    first, second = (env.step([0, 0])[1] for env in envs)
    assert second == 3 * first < 0


def test_its_draws_are_those_of_np_random_and_a_copy_goes_on_as_it_does():
    env = make_c_env(WALK, discrete=True)
    assert env.action_space == gymnasium.spaces.MultiDiscrete([3, 5])
    np.testing.assert_array_equal(
        env.reset(seed=7)[1]["position"], np.random.default_rng(7).uniform(-1, 1, 2)
    )
    env.step([0, 4])
    copies = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    assert len({each.step([2, 1])[1] for each in (*copies, env)}) == 1
    assert copying_problem(open_task("erl/CartPole-v1", {})) == ""
    for action in ([3, 0], [0.5, 0], [1]):
        with pytest.raises(erl.InputError, match="outside the space"):
            env.step(action)


def test_a_run_is_the_same_with_any_workers_and_after_a_resume(tmp_path):
    alone = erl.train(settings(tmp_path / "alone", WALK, frames=900))
    erl.train(settings(tmp_path / "workers", WALK, frames=900, workers=2))
    assert_same_run(tmp_path / "alone", tmp_path / "workers")
    assert erl.evaluate(tmp_path / "alone")["mean"] == alone.test_return
    assert log(tmp_path / "alone").frames.iloc[-1] == 900 and log(tmp_path / "alone").updates.iloc[-1] > 0

    erl.train(settings(tmp_path / "stopped", WALK, frames=900), on_generation=stop_at_second_generation)
    erl.resume(tmp_path / "stopped", workers=1)
    assert_same_run(tmp_path / "alone", tmp_path / "stopped")


def stop_at_second_generation(row):
    if row["generation"] == 2:
        raise erl.Stop


@pytest.mark.parametrize(
    "changes",
    [
        {"wrapper": ["ClipReward,min_reward=-0.5"], "frame_stack": 2},
        {"network": "gru", "learners": "none", "frames": 100},
        {"env": "erl/CartPole-v1", "learners": "exit,simulations=2", "population": 0, "frames": 30},
    ],
    ids=["wrappers", "torch", "search"],
)
def test_what_c_cannot_play_goes_through_gymnasium(tmp_path, file, changes):
    run = erl.train(settings(tmp_path / "run", **{"env": file} | changes))
    assert run.finished and erl.evaluate(tmp_path / "run")["mean"] == run.test_return
    assert "wrapper" not in changes or run.test_return >= -5


def test_check_probes_it_and_finds_that_a_global_counter_does_not_repeat(file, capsys):
    assert main(["check", str(file)]) == 0 and "together" in capsys.readouterr().out
    file.write_text(
        SMALL.replace("{ env->x = erl_uniform(random, -1, 1)", "{ static int n; env->x = n++ % 5")
    )
    assert main(["check", str(file)]) == 0 and "--play serial" in capsys.readouterr().out


def test_a_crash_in_training_leaves_a_run_that_resumes_once_it_is_fixed(tmp_path, file):
    erl.train(settings(tmp_path / "run", file))
    file.write_text(SMALL.replace("env->x +=", "*(volatile int *)8 = 0; env->x +="))
    with pytest.raises(erl.RunError, match=r"small\.c failed 3 times.*signal 11"):
        erl.resume(tmp_path / "run", frames=800, workers="auto")
    file.write_text(SMALL)
    assert erl.resume(tmp_path / "run", frames=800).finished


def test_an_include_is_part_of_the_copy_the_digest_and_the_bundle(tmp_path, file):
    config, bonus = settings(tmp_path / "run", file), file.parents[1] / "bonus.h"
    run, digests = erl.train(config), file_digests(config)
    kept = read_with_includes(tmp_path / "run" / "code" / "small.c")
    assert [*kept.values()] == [*read_with_includes(file).values()] and len(kept) == 3
    assert bonus in pack(config).files and changed_inputs(tmp_path / "run", config) == []

    bonus.write_text("#define BONUS 100\n")
    assert file_digests(config) != digests and changed_inputs(tmp_path / "run", config) == [str(file)]
    assert erl.evaluate(tmp_path / "run")["mean"] == pytest.approx(run.test_return + 1000)
    shutil.rmtree(tmp_path / "mine")
    assert erl.evaluate(tmp_path / "run", trust=True)["mean"] == run.test_return


def test_a_received_file_is_compiled_only_when_it_is_trusted(tmp_path, file, monkeypatch):
    run = erl.train(settings(tmp_path / "run", file))
    received = shutil.copytree(tmp_path / "run", tmp_path / "received")
    shutil.rmtree(tmp_path / "mine")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    with monkeypatch.context() as patch:
        patch.delattr("erl.envs.native.program.Program.load")
        for use in (erl.evaluate, lambda folder: erl.resume(folder, frames=500)):
            with pytest.raises(erl.InputError, match=r"code/small\.c, which is not known to be your own"):
                use(received)
    assert erl.evaluate(received, trust=True)["mean"] == run.test_return


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", "MountainCarContinuous-v0"])
def test_a_policy_scores_the_same_on_gymnasiums_task(tmp_path, name):
    erl.train(settings(tmp_path, f"erl/{name}", learners="none", frames=30_000, population=16))
    ours, theirs = (erl.evaluate(tmp_path, env=env, episodes=20) for env in (None, name))
    assert theirs["env"] == name and ours["mean"] == pytest.approx(theirs["mean"], rel=0.01)
    # These systems are unstable, so rounding may grow until a long episode differs.
    assert np.isclose(ours["returns"], theirs["returns"], rtol=1e-3, atol=1e-2).mean() >= 0.75


def test_a_run_on_another_environment_imports_none_of_this(tmp_path):
    script = (
        "import sys, erl; erl.train(erl.Config(env='CartPole-v1', frames=50, workers=0, out=sys.argv[1]));"
        "assert not [name for name in sys.modules if '.native' in name and 'erl.' in name]"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], cwd=ROOT, check=True)
