"""The diagnosis of a run on an environment. docs/guides/when-it-does-not-learn.md states each check."""

from erl.champion.feasibility import describe
from erl.diagnosis import causes, symptoms
from erl.diagnosis.evidence import Evidence
from erl.diagnosis.findings import Finding, number
from erl.diagnosis.run_state import RunState

_CAUSES = (
    causes.ending_early_pays,
    causes.diverging_critic,
    causes.actions_at_bounds,
)
_SYMPTOMS = (
    symptoms.constraint_not_kept,
    symptoms.untrained_champion,
    symptoms.no_better_than_random,
    symptoms.greedy_policy_is_worse,
)
# Every run begins no better than random, so an unfinished one is judged after so many frames, or half of all.
_FRAMES_BEFORE_JUDGING = 10_000


def examine(run: RunState) -> tuple[str, list[Finding]]:
    evidence = Evidence(run)
    summary, findings = _examine_training(evidence)
    if finding := symptoms.controller_is_better(evidence):
        findings.insert(0, finding)
    return summary, findings


def _examine_training(evidence: Evidence) -> tuple[str, list[Finding]]:
    run = evidence.run
    summary = _summary(evidence)
    if evidence.is_solved:
        return f"{summary} That reaches the return at which the task counts as solved.", []
    if run.frames < min(_FRAMES_BEFORE_JUDGING, run.config.frames / 2):
        early = causes.diverging_critic(evidence), symptoms.constraint_not_kept(evidence, None)
        return f"{summary} It is too early to judge.", [*filter(None, early)]
    if "terminated_share" not in run.progress.names:
        summary += (
            " Its logs do not say how episodes ended or what the actions were, so those are not checked."
        )
    if finding := causes.reward_never_seen(evidence):
        return summary, [finding]  # with nothing to learn from, the other checks say nothing new
    found = [finding for check in _CAUSES if (finding := check(evidence))]
    # The evidence against the discount is the weakest, and a longer one would make those causes worse.
    if not found and (finding := causes.discount_too_short(evidence)):
        found = [finding]
    remedy = found[0].remedy if found else None
    found += [finding for symptom in _SYMPTOMS if (finding := symptom(evidence, remedy))]
    if not found and (finding := symptoms.still_improving(evidence)):
        found = [finding]
    return summary, found


def _summary(evidence: Evidence) -> str:
    info = evidence.run.champion
    text = f"Its champion, {info['origin']} at {info['frames']:,} frames, earns {evidence.champion}"
    text += f" in episodes of {number(info['test_length'])} steps." if "test_length" in info else "."
    if evidence.baseline:
        length = evidence.progress.last("random_length")
        text += f" For comparison, {evidence.baseline_text}"
        text += f" in {number(length)} steps." if length and length != info.get("test_length") else "."
    return " ".join([text, *(f"{describe(each)}." for each in info.get("constraints", ()) if each["kept"])])
