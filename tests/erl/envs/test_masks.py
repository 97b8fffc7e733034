"""No forbidden action reaches the environment, however the mask is offered and whoever plays."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import erl
from erl.cli import main
from tests.runs import tiny


class Hand(gymnasium.Env):
    """Play each of four cards once, from each of `hands` hands. Highest first is best, and pays 20 a hand."""

    def __init__(self, offer="entry", hands=0):
        self.offer, self.hands = offer, hands
        self.action_space = (
            spaces.MultiDiscrete([4] * hands, start=[1] * hands) if hands else spaces.Discrete(4, start=1)
        )
        self.observation_space = left = spaces.Box(0, 4, (1,))
        if offer == "entry":
            self.observation_space = spaces.Dict(
                left=left, action_mask=spaces.Box(0, 1, (4 * (hands or 1),), bool)
            )

        if offer == "method":
            self.action_masks = self._masks

    def _masks(self):
        return tuple(self.held) if self.hands else self.held[0].tolist()

    def _observed(self):
        left, mask = np.float32([self.held[0].sum()]), self.held.ravel().copy()
        observation = {"left": left, "action_mask": mask} if self.offer == "entry" else left
        return observation, {"info": {"legal": mask}, "usual": {"action_mask": mask}}.get(self.offer, {})

    def reset(self, *, seed=None, options=None):
        self.held = np.ones((self.hands or 1, 4), bool)
        return self._observed()

    def step(self, action):
        cards, hands = np.ravel(action) - 1, np.arange(len(self.held))
        assert self.held[hands, cards].all(), "a forbidden action"
        reward, self.held[hands, cards] = cards.sum() * self.held[0].sum(), False
        observation, info = self._observed()
        return observation, float(reward), not self.held.any(), False, info


FLAGS = {"entry": "auto", "info": "legal", "usual": "auto", "method": "auto"}


def train(out, offer="entry", hands=0, **changes):
    settings = {"env": Hand, "env_kwargs": {"offer": offer, "hands": hands}, "action_mask": FLAGS[offer]}
    return erl.train(tiny(out, **settings | {"frames": 200, "boltzmann_share": 0.4} | changes))


def played(env, act):
    observation, total, ended = env.reset()[0], 0.0, False
    while not ended:
        observation, reward, ended, _, _ = env.step(act(observation))
        total += reward
    return total


@pytest.mark.parametrize("kernel", ["compiled", "torch"])
@pytest.mark.parametrize("hands", [0, 2])
def test_every_learner_and_member_keeps_to_the_mask(tmp_path, kernel, hands):
    learners = ["sac", "dqn", "dqn,double=true,correlation=0.9", "rainbow", "a2c"]
    run = train(tmp_path, hands=hands, kernel=kernel, learners=learners, rollouts=5, allocator="uniform")
    assert run.log("learners").groupby("learner").rollouts.sum().min() > 0
    assert run.log("learners").groupby("learner").updates.max().min() > 0
    assert played(Hand(hands=hands), run.policy.act) == run.test_return


@pytest.mark.parametrize("learner", ["dqn", "sac"])
def test_a_learner_alone_finds_the_best_order(tmp_path, learner):
    settings = {
        "frames": 2000,
        "updates_per_frame": 1,
        "batch_size": 64,
        "hidden": (32,),
        "critic_hidden": (32,),
    }
    assert train(tmp_path, learners=learner, population=0, **settings).test_return == 20


@pytest.mark.parametrize(
    ("offer", "hands", "changes"),
    [
        ("entry", 0, {}),
        ("entry", 2, {"frame_stack": 2}),
        ("info", 0, {"frame_skip": 3}),
        ("usual", 2, {}),
        ("method", 0, {"frame_stack": 3}),
        ("method", 2, {}),
    ],
)
def test_the_saved_policy_and_its_onnx_keep_to_the_mask(tmp_path, offer, hands, changes):
    run = train(tmp_path, offer, hands, **changes)
    env = run.policy.wrap(Hand(offer, hands))
    assert played(env, run.policy.act) == erl.evaluate(run.folder)["mean"] == run.test_return

    onnxruntime = pytest.importorskip("onnxruntime")
    assert main(["export", str(tmp_path)]) == 0
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")

    def exported(observation):
        feeds = {}
        for each in session.get_inputs():
            part = observation
            path = each.name.split(".")[1:] if offer == "entry" and not changes else each.name.split(".")
            for key in path:
                part = part[key]
            feeds[each.name] = np.float32([part])
        return session.run(None, feeds)[0][0]

    assert played(env, exported) == run.test_return


def test_a_mask_that_is_not_observed_is_passed_beside_the_observation(tmp_path):
    policy = train(tmp_path, "method").policy
    assert policy.act([4.0], action_mask=[0, 0, 1, 0]) == 3
    assert policy.predict(np.float32([[4], [4]]), action_masks=np.eye(4)[[1, 3]])[0].tolist() == [2, 4]
    with pytest.raises(erl.InputError, match="needs the mask from action_masks"):
        policy.act([4.0])


def test_a_mask_that_is_missing_is_named(tmp_path):
    with pytest.raises(erl.RunError, match=r"'lgeal', which is no observation entry.*it has: legal"):
        train(tmp_path, "info", action_mask="lgeal")


class Late(Hand):
    """Its steps give a mask, its reset does not, and any card may be played."""

    def step(self, action):
        return np.float32([0]), 0.0, True, False, {"action_mask": np.ones(4)}


def test_a_mask_that_cannot_be_kept_to_is_refused_unless_it_is_waived(tmp_path):
    settings = {"env": Late, "env_kwargs": {"offer": "none"}, "frames": 10}
    with pytest.raises(erl.InputError, match="give it with every reset and step"):
        erl.train(tiny(tmp_path, **settings))
    assert erl.train(tiny(tmp_path, action_mask="none", **settings)).finished
