"""Checks for what keeps a run on an environment from learning: in the rewards, or in the learners."""

import math
from typing import Any

import numpy as np

from erl import storage
from erl.diagnosis.evidence import Evidence, Player
from erl.diagnosis.findings import Finding, Remedy, number
from erl.diagnosis.learner_remedies import STEADIER, has_option, more_persistent, steadier, with_learners
from erl.envs.codecs import described_codec
from erl.envs.task import SLOW_FRAME_COST
from erl.policies.module_factory import PLAIN
from erl.policies.policy import POLICY_FILE
from erl.settings.config import changes_for_constraints

# Learning to last, and then to do well, takes about so many whole episodes.
_WHOLE_EPISODES = 200
# Noise that is clipped at a bound pulls the mean action this far back from it.
_STUCK_BIAS = 0.85
_IMPOSSIBLE_VALUE, _LOSS_GROWTH = 10, 100
_HORIZONS_PER_EPISODE = 10
# Before so many updates, a learner's poor returns say nothing about its settings.
_FEWEST_UPDATES = 1000
# A shorter run has not had the time to explore.
_FEWEST_FRAMES = 5000
_REPEATS, _SHORTEST_FOR_REPEATS = 4, 20


def reward_never_seen(evidence: Evidence) -> Finding | None:
    progress, threshold = evidence.progress, evidence.threshold
    returns = np.concatenate(
        [
            *(progress.curve(name)[1] for name in ("fitness_best", "fitness_mean", "random_return")),
            *(each.filled("rollout_return") for each in evidence.learners),
            [] if evidence.has_test_task else progress.curve("test_return")[1],
        ]
    )
    # Equal returns from a given policy, with nothing to compare them with, may be perfect ones.
    if len(returns) < 3 or evidence.is_constrained or evidence.baseline is None:
        return None
    # The lengths cover the members too. The frame limit may have cut an episode of the last generation.
    ends, lengths = progress.curve("terminated_share")[1], progress["episode_length"][:-1]
    has_never_ended = len(ends) > 0 and not ends.any() and bool((lengths == lengths[:1]).all())
    if np.allclose(returns, returns[0], rtol=1e-9, atol=0):
        seen = f"Every episode has returned {number(returns[0])}, whatever the policy did."
    elif threshold and returns.max() <= 0 < threshold and has_never_ended and not evidence.has_paid_steps():
        seen = (
            f"The task counts as solved at {number(threshold)}, but the best mean return is "
            f"{number(returns.max())}, and no training episode has reached a terminal state."
        )
    else:
        return None
    text = f"{seen} The surest remedy is a reward for getting closer to the goal, if you can add one."
    return Finding(
        "reward_never_seen", "The run has never seen the reward.", text, _wider_exploration(evidence)
    )


def _wider_exploration(evidence: Evidence) -> Remedy:
    """Noise that changes at every step cancels out, so each of these keeps to a random action for longer."""
    run, config = evidence.run, evidence.config
    length = evidence.progress.last("episode_length") or evidence.step_cap
    if length < _SHORTEST_FOR_REPEATS or run.frames < _FEWEST_FRAMES:
        return run.train_longer(3)
    observations = described_codec(storage.load(run.folder / POLICY_FILE, "policy")["observations"])
    has_vectors = observations.network_kind == "mlp" and not observations.is_state
    has_hindsight = has_option(run, "hindsight_share")
    if not has_option(run, "correlation"):
        if has_vectors and config.network == PLAIN and not has_hindsight:
            advice = "Try the default learners, whose exploration keeps its direction for several steps:"
            return Remedy(advice, "train", {"learners": ["auto"]})
        if has_option(run, "tau"):
            return with_learners(
                run, "Let exploration keep its direction for several steps:", more_persistent
            )
    # Hindsight, vector environments and teams all refuse --frame-skip, and demonstrations may not fit it.
    can_repeat = has_vectors and not has_hindsight and not run.champion.keys() & {"lanes", "agents"}
    if can_repeat and not config.demonstrations and config.frame_skip < _REPEATS:
        advice = f"Hold each action for {_REPEATS} steps, so that exploration gets further from the start:"
        return Remedy(advice, "train", {"frame_skip": _REPEATS})
    return run.train_longer(3)


def ending_early_pays(evidence: Evidence) -> Finding | None:
    info, training, since = evidence.run.champion, evidence.training, evidence.run.frames / 2
    cap, length, earned = evidence.step_cap, info.get("test_length", math.inf), info["test_return"]
    step, final = training.mean("step_reward", since), info.get("test_last_reward", math.nan)
    if not (info.get("test_terminated", 0) >= 0.5 and length < cap / 2 and step * cap < earned):
        return None
    # Exploration may fail where the champion reaches a goal, so the champion's own end must be a failure.
    own_step = (earned - final) / (length - 1) if length > 1 else step
    if not evidence.is_failure(final, own_step) or "episode_length" in str(evidence.config.constraint):
        return None
    text = (
        f"The champion stops after {number(length)} of {cap:,} steps, and earns {number(earned)}. Its end "
        f"costs {number(-final)}. In training a step has cost {number(-step)}, so lasting to the time limit "
        f"would earn about {number(step * cap)}."
    )
    for learner in evidence.learners:
        name, late = learner.name, evidence.lately(learner)
        lasted = learner.mean("rollout_length", evidence.late)
        if lasted > 2 * length and late and late.mean < earned + step * length:
            text += (
                f" The learner {name} lasts {number(lasted)} steps, and so earns only {number(late.mean)}."
            )
    advice = (
        f"If episodes should end at a goal, make a failure cost more than {number(-step * cap)} in your "
        "environment. If they should last, require it:"
    )
    config = evidence.config
    changes: dict[str, Any] = {"constraint": [*config.constraint, f"episode_length>={cap}"]}
    changes |= changes_for_constraints(config)
    if config.frames < _WHOLE_EPISODES * cap and config.frame_cost < SLOW_FRAME_COST:
        changes["frames"] = _WHOLE_EPISODES * cap
    remedy = Remedy(advice, "train", changes)
    return Finding("ending_early_pays", "Ending an episode early pays better than lasting.", text, remedy)


def diverging_critic(evidence: Evidence) -> Finding | None:
    signs = [sign for each in evidence.learners if (sign := _sign_of_divergence(evidence, each))]
    if not signs:
        return None
    remedy = with_learners(evidence.run, STEADIER, steadier, **_with_normalising(evidence))
    return Finding("diverging_critic", "A critic is diverging.", " ".join(signs), remedy)


def _sign_of_divergence(evidence: Evidence, learner: Player) -> str:
    resets = learner.filled("resets")
    # One reset in the first half of the run is over and done with.
    if len(resets) and (resets[-1] > 1 or resets[-1] > resets[(len(resets) - 1) // 2]):
        times = "once" if resets[-1] == 1 else f"{resets[-1]:.0f} times"
        return f"The learner {learner.name} reached NaN or infinity {times}, and was started afresh."
    values, losses = learner.filled("policy_q"), learner.filled("critic_loss")
    if not (len(values) and len(losses)) or evidence.is_constrained:  # its values then include penalties
        return ""
    value, possible = values[-1], _largest_value(evidence, learner)
    # An entropy bonus also lifts the values, but it leaves the loss small.
    has_grown = losses[-1] > _LOSS_GROWTH * losses.min() or math.sqrt(max(losses[-1], 0)) > possible + 1
    if not (abs(value) > _IMPOSSIBLE_VALUE * possible > 0 and has_grown):
        return ""
    return (
        f"The critic of {learner.name} expects a return of {number(value)}, while the rewards so far could "
        f"add up to a size of about {number(possible)}. Its loss is {number(losses[-1])}, and was "
        f"{number(losses.min())} at its lowest."
    )


def _largest_value(evidence: Evidence, learner: Player) -> float:
    """A return that was seen, or the largest mean reward over the learner's horizon."""
    cap, gamma = evidence.step_cap, learner.column("gamma")[-1]
    horizon = 1 / (1 - gamma) if gamma < 1 else cap
    returns = [each.filled(each.return_column) for each in evidence.players]
    largest = np.abs(np.concatenate([*returns, [evidence.champion.mean]])).max()
    steps = np.abs(evidence.progress.curve("step_reward")[1])
    reward = steps.max() if len(steps) else largest / cap
    return float(max(largest, reward * horizon) * evidence.config.reward_scale)


def _with_normalising(evidence: Evidence) -> dict[str, Any]:
    return {} if evidence.config.normalize_observations else {"normalize_observations": True}


def actions_at_bounds(evidence: Evidence) -> Finding | None:
    """Full throttle may be the best policy, so all learners must be stuck in a run that falls short."""
    players = _trained(evidence) if evidence.learners else [evidence.training]
    stuck = [
        (each, bias) for each in players if (bias := each.mean("action_bias", evidence.late)) > _STUCK_BIAS
    ]
    if not stuck or len(stuck) < len(players) or not (evidence.has_not_learned or evidence.threshold):
        return None
    names = " and ".join(each.name for each, _ in stuck) if evidence.learners else "the members"
    text = (
        f"Over a whole episode, the mean action of {names} lies {min(bias for _, bias in stuck):.0%} of the "
        "way from the middle of its range to a bound. There the policy's output hardly changes with its "
        "weights, so it cannot learn its way back."
    )
    settings, has_sac = _with_normalising(evidence), any(each.name.startswith("sac-") for each in players)
    if evidence.learners:
        advice = "Take smaller steps, with a sac learner, whose entropy bonus keeps it off the bounds:"
        added = () if has_sac else ("sac,normalize_rewards=true",)
        remedy = with_learners(evidence.run, advice, steadier, *added, **settings)
    else:
        advice = "Start from small weights, on observations of a standard size:"
        settings |= {} if evidence.config.founders == "plain" else {"founders": "plain"}
        remedy = Remedy(advice, "train", settings) if settings else evidence.run.train_longer(3)
    return Finding("actions_at_bounds", "The actions are stuck at their bounds.", text, remedy)


def _trained(evidence: Evidence) -> list[Player]:
    return evidence.learners if evidence.updates >= _FEWEST_UPDATES else []


def discount_too_short(evidence: Evidence) -> Finding | None:
    """Most tasks need no foresight over a whole episode, so this needs a sign that the learners fail."""
    if not (learners := _trained(evidence)):
        return None
    gamma, info = max(each.column("gamma")[-1] for each in learners), evidence.run.champion
    length = info.get("test_length", evidence.step_cap)
    length = np.fmax(length, evidence.training.mean("train_length", evidence.late))
    if length * (1 - gamma) < _HORIZONS_PER_EPISODE * 0.999 or not (failing := _failure(evidence)):
        return None
    text = (
        f"With gamma={gamma:g}, the learners look about {number(1 / (1 - gamma))} steps ahead, and an "
        f"episode can last {number(length)}. A reward that comes much later than its cause is lost on them. "
        f"{failing}"
    )
    longer = max(0.99, round(1 - float(f"{1 / length:.1g}"), 9))
    remedy = with_learners(
        evidence.run,
        "Let them look across the whole episode:",
        lambda options: (
            {"gamma": longer} | ({"n_step": max(options["n_step"], 8)} if "n_step" in options else {})
        ),
    )
    return Finding("discount_too_short", "The discount may be too short for these episodes.", text, remedy)


def _failure(evidence: Evidence) -> str:
    """A sentence that shows the learners to be failing, if they are."""
    lately = [sample for each in evidence.learners if (sample := evidence.lately(each))]
    if not (lately and evidence.baseline) or evidence.may_trail_random:
        return ""
    best = max(lately)
    # Exploration noise may hide what a learner can do, but then its greedy policy is the champion.
    has_won = any(each.name in evidence.run.champion["origin"] for each in evidence.learners)
    if not best.exceeds(evidence.baseline) and (evidence.has_not_learned or not has_won):
        return f"They earn {number(best.mean)} at best, and {evidence.baseline_text}."
    earlier = [evidence.returns(each, evidence.run.frames / 3, evidence.late) for each in evidence.learners]
    is_far = evidence.threshold and evidence.champion.mean < (evidence.threshold + evidence.baseline.mean) / 2
    if evidence.threshold and is_far and not any(each and best.exceeds(each) for each in earlier):
        return f"They have stalled at {number(best.mean)}, short of the goal of {number(evidence.threshold)}."
    return ""
