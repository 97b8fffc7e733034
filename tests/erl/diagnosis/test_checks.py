"""Each check, on made-up logs: a healthy run, with one thing changed."""

import csv

import numpy as np
import pytest

import erl
from erl.diagnosis import environments, objectives
from erl.diagnosis.run_state import Log, RunState
from erl.hybrid.build.defaults import CONTINUOUS_LEARNERS
from erl.settings.specs import Spec, parse_spec
from portfolio.table import CONTINUOUS
from trackers.reading import read_rows

ROWS, FRAMES = 20, 100_000
STAMPS = {"generation": np.arange(1, ROWS + 1), "frames": np.arange(1, ROWS + 1) * FRAMES // ROWS}
WOBBLE = np.resize([1.0, -1.0], ROWS)
LEARNED = np.minimum(np.linspace(-100, 100, ROWS), -20) + WOBBLE
FLAT, RISING = -100 + WOBBLE, np.linspace(-100, -20, ROWS)


def spelt_out(text):
    spec = parse_spec(text)
    return str(Spec(spec.name, CONTINUOUS[spec.name].settings_type(**spec.options).model_dump()))


def state_of(folder, config, info, is_live=False):
    def log(name):
        return Log(file := folder / f"{name}.csv", read_rows(file))

    return RunState(folder, config, info, FRAMES, is_live, log)


def write(path, columns):
    cells = [np.broadcast_to(np.array(each, object), ROWS) for each in (STAMPS | columns).values()]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([[*STAMPS | columns], *zip(*cells, strict=True)])


@pytest.fixture
def examine(tmp_path):
    def examine(returns=LEARNED, progress=(), learner=(), champion=(), settings=(), is_live=False):
        returns = np.broadcast_to(returns, ROWS)
        write(
            tmp_path / "progress.csv",
            {"updates": STAMPS["frames"] // 2, "test_return": returns, "episode_length": 200}
            | {"train_return": returns, "train_length": 200, "terminated_share": 0, "step_reward": -0.5}
            | {"random_return": -100, "random_std": 10, "random_episodes": 10}
            | dict(progress),
        )
        write(
            tmp_path / "learners.csv",
            {"learner": "td3-0", "gamma": 0.99, "rollouts": 4, "updates": STAMPS["frames"] // 2, "resets": 0}
            | {"rollout_return": returns, "policy_q": -30, "critic_loss": 0.1, "action_bias": 0.1}
            | dict(learner),
        )
        info = {"origin": "td3-0", "frames": FRAMES, "test_return": returns[-1], "test_std": 5.0}
        info |= {"test_seeds": [*range(10)], "test_length": 200, "test_terminated": 0, "step_cap": 200}
        config = {"env": "my.py:Env", "frames": FRAMES, "population": 0, "learners": [spelt_out("td3")]}
        run = state_of(tmp_path, erl.Config(**config | dict(settings)), info | dict(champion), is_live)
        return {each.kind: each for each in environments.examine(run)[1]}

    return examine


CRASHING = {
    "returns": -14 + WOBBLE / 10,
    "progress": {"final_reward": -10, "terminated_share": 1, "train_length": 9},
    "champion": {"test_length": 9, "test_terminated": 1, "test_last_reward": -10},
}
UNTRAINED = {"champion": {"frames": 5000}, "learner": {"updates": np.arange(ROWS) * 100}}
SOLVED_AT_475 = {"settings": {"env": "CartPole-v1"}}


def changed(case, **parts):
    return case | {
        name: case.get(name, {}) | part if isinstance(part, dict) else part for name, part in parts.items()
    }


HEALTHY = {
    "plain": {},
    "the end is a goal": changed(
        CRASHING, progress={"final_reward": -0.5}, champion={"test_last_reward": -0.5}
    ),
    "only exploration fails": changed(
        CRASHING, returns=-4.5 + WOBBLE / 10, champion={"test_last_reward": -0.5}
    ),
    "good steps are paid, as in a landing": changed(CRASHING, progress={"highest_step_reward": 2}),
    "failing costs more than lasting": changed(CRASHING, progress={"step_reward": -0.01}),
    "steps are paid": changed(CRASHING, progress={"step_reward": 1}),
    "full throttle is best": {"learner": {"action_bias": 1.0}},
    "a short discount is enough": {"learner": {"gamma": 0.5}},
    "an entropy bonus lifts the values": {"learner": {"policy_q": 5000}},
    "the loss grows with the returns": {"learner": {"critic_loss": np.geomspace(0.01, 100, ROWS)}},
    "one early reset": {"learner": {"resets": [0, *[1] * (ROWS - 1)]}},
    "a lucky first policy is equalled": changed(UNTRAINED, learner={"validation_return": LEARNED[-1]}),
    "training shows what few tests hide": {"champion": {"test_return": -60, "test_std": 100}},
    "a constraint costs return": {"returns": FLAT - 50, "settings": {"constraint": "cost<=1"}},
    "it lasts, where random actions fail cheaply": {
        "returns": FLAT - 50,
        "progress": {"final_reward": -10, "random_length": 20},
        "learner": {"gamma": 0.9},
    },
    "some steps are paid, though returns are negative": changed(
        SOLVED_AT_475, progress={"highest_step_reward": 0.1}
    ),
    "it reached stop_at": {"returns": RISING, "settings": {"stop_at": -25}},
    "only the noise is shrinking": {"returns": RISING, "progress": {"test_return": -20}},
    "it has far to go": {"returns": RISING, "settings": {"frames": 10**6}},
    "it is solved": changed(SOLVED_AT_475, returns=RISING + 500, learner={"resets": 5}),
}
FAULTY = {
    "no_better_than_random": ({"returns": FLAT}, {"frames": 300_000}),
    "constraint_not_kept": (
        {
            "settings": {"constraint": "cost<=1"},
            "champion": {
                "violation": 1.0,
                "constraints": [{"constraint": "cost<=1", "kept": False, "value": None}],
            },
        },
        {"frames": 200_000},
    ),
    "still_improving": ({"returns": RISING}, {"frames": 200_000}),
    "ending_early_pays": (CRASHING, {"constraint": ["episode_length>=200"], "validation_episodes": 200}),
    "untrained_champion": (changed(UNTRAINED, learner={"validation_return": -60}), {"frames": 300_000}),
    "greedy_policy_is_worse": ({"champion": {"test_return": -70}}, {"frame_stack": 4}),
    "discount_too_short": (
        {"returns": FLAT, "learner": {"gamma": 0.9}},
        {"learners": ["td3,gamma=0.995,n_step=8,normalize_rewards=true"]},
    ),
    "actions_at_bounds": (
        {"returns": FLAT, "learner": {"action_bias": 0.95}},
        {
            "learners": [
                "td3,learning_rate=0.0003,normalize_rewards=true,layer_norm=true",
                "sac,normalize_rewards=true",
            ]
        },
    ),
    "diverging_critic": (
        {"learner": {"policy_q": np.geomspace(1, 1e5, ROWS), "critic_loss": np.geomspace(1, 1e8, ROWS)}},
        {"learners": ["td3,learning_rate=0.0003,normalize_rewards=true,layer_norm=true"]},
    ),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_run_has_no_finding(examine, name):
    assert examine(**HEALTHY[name]) == {}


@pytest.mark.parametrize("kind", FAULTY)
def test_each_fault_is_found_first_and_its_symptoms_share_its_remedy(examine, kind):
    case, changes = FAULTY[kind]
    found = examine(**changed(case, settings={"learners": [spelt_out("td3,normalize_rewards=true")]}))
    assert next(iter(found)) == kind
    assert [each.remedy.changes for each in found.values()] == [changes] * len(found)


def test_a_cheap_failure_is_judged_by_the_champions_own_steps_and_not_by_wilder_ones(examine):
    case = changed(CRASHING, returns=-2.5, progress={"step_reward": -1.5, "highest_step_reward": 0.05})
    found = examine(**changed(case, champion={"test_length": 3, "test_last_reward": -2}))
    assert next(iter(found)) == "ending_early_pays"


@pytest.mark.parametrize(
    ("controller_return", "controller_violation", "violation", "is_better"),
    [(-10, 0, 0, True), (-50, 0, 0, False), (-50, 0, 1, True), (-10, 1, 0, False)],
)
def test_a_controller_is_compared_by_the_limits_first(
    examine, controller_return, controller_violation, violation, is_better
):
    champion = {"controller_return": controller_return, "controller_std": 1, "violation": violation}
    found = examine(champion=champion | {"controller_violation": controller_violation})
    assert ("controller_is_better" in found) == is_better


def test_repeated_resets_are_a_diverging_critic(examine):
    assert "NaN or infinity 3 times" in examine(learner={"resets": 3})["diverging_critic"].evidence


def test_a_stall_below_a_known_goal_counts_against_a_short_discount(examine):
    assert [*examine(LEARNED + 200, **SOLVED_AT_475, learner={"gamma": 0.9})] == ["discount_too_short"]
    assert examine(LEARNED + 200, **SOLVED_AT_475) == {}


def test_without_random_episodes_the_first_generation_is_the_baseline(examine):
    unplayed = {"random_return": None}
    assert "first generation" in examine(FLAT, unplayed)["no_better_than_random"].evidence
    assert examine(LEARNED, unplayed) == {}


@pytest.mark.parametrize(("is_live", "action"), [(True, "diagnose"), (False, "resume")])
def test_an_unfinished_run_is_told_to_go_on(examine, is_live, action):
    settings = {"frames": 10**6, "learners": CONTINUOUS_LEARNERS}
    remedy = examine(FLAT, settings=settings, is_live=is_live)["no_better_than_random"].remedy
    assert (remedy.action, remedy.changes) == (action, {})


def test_unscaled_rewards_are_blamed_once_the_learners_have_had_a_fair_trial(examine):
    assert examine(FLAT)["no_better_than_random"].remedy.action == "train"
    assert examine(FLAT, {"updates": 2000})["no_better_than_random"].remedy.action == "resume"


@pytest.mark.parametrize(
    ("losses", "accuracy", "kinds"),
    [
        (-LEARNED, 0.9, []),
        (-RISING, 0.9, ["still_improving"]),
        (-LEARNED, 0.72, ["no_better_than_guessing"]),
    ],
)
def test_a_model_of_data(tmp_path, losses, accuracy, kinds):
    write(tmp_path / "progress.csv", {"validation_log_loss": losses})
    info = {"test_return": accuracy, "test_std": 0.02, "test_samples": 500, "majority_share": 0.7}
    info |= {"frames": FRAMES, "options": {"task": "classification"}}
    run = state_of(tmp_path, erl.Config(objective="supervised", frames=FRAMES), info)
    assert [each.kind for each in objectives.examine_data(run)[1]] == kinds
