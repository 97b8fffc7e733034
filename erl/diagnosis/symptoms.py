"""Checks for what is wrong with the result of a run on an environment. Each takes the remedy of its cause."""

from erl.champion.feasibility import describe
from erl.diagnosis.evidence import FEWEST_EPISODES, LATE_SHARE, Evidence, Sample
from erl.diagnosis.findings import Finding, Remedy, number
from erl.diagnosis.learner_remedies import STEADIER, is_unsteady, steadier, with_learners
from erl.diagnosis.run_state import value_at
from erl.errors import shell_word
from erl.policies.champion_files import latest_policy_file

# A difference matters from this share of all that the run has gained.
_MATERIAL_SHARE = 0.1
_STACKED_FRAMES = 4
# Before so many frames, a greedy policy is mostly stuck because its values are not yet right.
_MATURE_FRAMES = 100_000
# After so many updates without a gain, a learner's settings are likelier to blame than the run's length.
_FAIR_TRIAL_UPDATES = 5000


def _more_training(evidence: Evidence) -> Remedy:
    config = evidence.config
    if config.learners and not config.updates_per_frame and not evidence.updates:
        return Remedy("Let the learners take updates:", "train", {"updates_per_frame": 0.5})
    if evidence.has_not_learned and evidence.updates >= _FAIR_TRIAL_UPDATES and is_unsteady(evidence.run):
        return with_learners(evidence.run, STEADIER, steadier)
    return evidence.run.train_longer(3, 10 * config.warmup_frames if config.learners else 0)


def constraint_not_kept(evidence: Evidence, remedy: Remedy | None) -> Finding | None:
    if not (broken := [each for each in evidence.run.champion.get("constraints", ()) if not each["kept"]]):
        return None
    text = (
        f"It saved the one that came nearest. {'. '.join(map(describe, broken))}. If more training does not "
        "help, there may be no such policy: start a new run with looser limits."
    )
    headline = "The run has found no policy within its limits."
    return Finding("constraint_not_kept", headline, text, remedy or evidence.run.train_longer(2))


def untrained_champion(evidence: Evidence, remedy: Remedy | None) -> Finding | None:
    run, origin, frames = evidence.run, evidence.run.champion["origin"], evidence.run.champion["frames"]
    if learner := next((each for each in evidence.learners if each.name == origin), None):
        if learner.column("updates")[learner.column("frames") <= frames].any():
            return None
        text = f"It is the policy of {origin} at {frames:,} frames, before its first update."
    elif origin == "initial policy":
        text = "It is still the policy that --init-policy gave."
    elif origin == "demonstrating policy":
        text = "It is still the policy that --demonstrations gave."
    elif origin in ("network", "boltzmann") and frames <= evidence.progress["frames"][0]:
        text = "It is a member of the population's first generation, and descends from no learner."
    else:
        return None
    if not evidence.has_not_learned and _is_equalled(evidence):
        return None
    if evidence.learners and not evidence.updates:
        text += f" No learner has had an update, and the warm-up is {run.config.warmup_frames:,} frames."
    elif frames < run.frames:
        text += f" Nothing from the {run.frames - frames:,} frames since then has scored higher."
    files = [latest_policy_file(run.folder, each.name) for each in evidence.learners]
    if evidence.updates and (saved := [shell_word(each) for each in files if each.is_file()]):
        text += f" The latest trained policies, which `erl evaluate` can score, are in {' and '.join(saved)}."
    remedy = remedy or _more_training(evidence)
    return Finding("untrained_champion", "The saved policy has had no training in this run.", text, remedy)


def _is_equalled(evidence: Evidence) -> bool:
    """Whether trained policies do as well. On an easy task a lucky first member cannot be beaten."""
    champion, baseline = evidence.champion, evidence.baseline
    trained = [
        each.filled("validation_return")[-1:] for each in evidence.learners if each.column("updates").any()
    ]
    if not evidence.learners and len(evidence.progress) > 1:
        trained = [evidence.population.filled("fitness_best")[-1:]]
    margin = _MATERIAL_SHARE * abs(champion.mean - baseline.mean) if baseline else 0
    return any(
        not champion.exceeds(champion._replace(mean=each[0] + margin)) for each in trained if len(each)
    )


def controller_is_better(evidence: Evidence) -> Finding | None:
    info = evidence.run.champion
    if "controller_return" not in info or info.get("controller_violation"):
        return None
    if not (info["controller_return"] > info["test_return"] or info.get("violation")):
        return None
    limits = " Only the controller keeps the limits." if info.get("violation") else ""
    text = (
        f"In the test, your controller earns {number(info['controller_return'])} (s.d. "
        f"{number(info['controller_std'])}), and the saved policy earns {evidence.champion}.{limits} The "
        "saved policy is the run's best network, not your code, so keep using the controller for now."
    )
    headline = "The run has not passed your controller."
    return Finding("controller_is_better", headline, text, evidence.run.train_longer(3))


def no_better_than_random(evidence: Evidence, remedy: Remedy | None) -> Finding | None:
    if not evidence.has_not_learned:
        return None
    text = f"The champion earns {evidence.champion}, and {evidence.baseline_text}."
    text += " The training episodes show no clear gain either"
    if evidence.has_test_task:
        text = f"In the training environment, {evidence.baseline_text}. Its episodes show no clear gain"
    text += f", after {evidence.updates:,} updates." if evidence.updates else "."
    if not remedy and (evidence.updates or not evidence.learners):
        assert evidence.baseline
        if evidence.champion.std and not evidence.baseline.exceeds(evidence.champion):
            text += " So few episodes can hide a small gain, which `erl evaluate --episodes 1000` would show."
        text += " Check that the observation shows what the reward depends on."
    headline = "The policy is not clearly better than " + (
        "random actions." if evidence.random else "at the start."
    )
    return Finding("no_better_than_random", headline, text, remedy or _more_training(evidence))


def greedy_policy_is_worse(evidence: Evidence, remedy: Remedy | None) -> Finding | None:
    """Where states look alike, random play may succeed while every greedy policy is stuck."""
    config, champion = evidence.config, evidence.champion
    if evidence.has_test_task or evidence.may_trail_random or not evidence.run.is_at_limit:
        return None
    # A planning learner's rollouts owe their lead to its search.
    players = [each for each in evidence.players if not len(each.filled("expert_return"))]
    samples = [each for each in map(evidence.lately, players) if each and each.episodes >= FEWEST_EPISODES]
    noisy = max(samples, default=None)
    if max(champion.episodes, evidence.random.episodes if evidence.random else 0) < FEWEST_EPISODES:
        return None  # nothing shows how much returns vary
    if not (noisy and noisy.exceeds(champion, 4)) or noisy.mean - champion.mean <= 0.1 * abs(champion.mean):
        return None
    text = (
        f"Episodes with exploration noise earn {number(noisy.mean)}, and the saved policy, which is "
        f"greedy, earns {champion}. The task may need random actions, which a sac learner's policy gives "
        "with predict(deterministic=False), or it may need memory."
    )
    can_stack = config.frame_stack == 1 and not config.init_policy
    if not remedy and can_stack and evidence.run.frames >= _MATURE_FRAMES and not still_improving(evidence):
        remedy = Remedy(
            "Let the policy see its last few observations:", "train", {"frame_stack": _STACKED_FRAMES}
        )
    headline = "The policy does better with its exploration noise than without."
    return Finding("greedy_policy_is_worse", headline, text, remedy or _more_training(evidence))


def still_improving(evidence: Evidence) -> Finding | None:
    """Tests are few, so the training episodes must show the gain. A test of that time may disprove it."""
    run, champion, baseline = evidence.run, evidence.champion, evidence.baseline
    if not run.is_at_limit or evidence.has_not_learned:
        return None
    start, tests = evidence.late - LATE_SHARE * run.frames, evidence.progress.curve("test_return")
    players, origin = evidence.players, baseline.mean if baseline else value_at(tests, 0)
    if evidence.may_trail_random:
        # The highest returns may come from failing, so only the champion's own learner shows progress.
        players = [each for each in evidence.learners if each.name in run.champion["origin"]]
        origin = min((each.filled("rollout_return").min(initial=origin) for each in players), default=origin)
    material = _MATERIAL_SHARE * (champion.mean - origin)
    recent_tests = tests[1][(start < tests[0]) & (tests[0] < run.frames)]
    if material <= 0 or (len(recent_tests) and champion.mean - recent_tests[0] < material):
        return None
    pairs: list[tuple[Sample, Sample, str]] = [
        (late, before, each.name)
        for each in players
        if (late := evidence.lately(each)) and (before := evidence.returns(each, start, evidence.late))
    ]
    if not pairs:
        return None
    # A learner that is only catching up with another says nothing about the champion.
    late, before, name = max(pairs)
    before = max(each for _, each, _ in pairs)
    if not late.exceeds(before) or late.mean - before.mean < material:
        return None
    text = (
        f"In the last fifth of the run, {name} earned {number(late.mean)} in training. In the fifth before "
        f"that, the best was {number(before.mean)}."
    )
    return Finding("still_improving", "The run was still improving at its limit.", text, run.train_longer(2))
