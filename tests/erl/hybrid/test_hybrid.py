"""The generation loop, against fakes. An episode has 10 steps unless a test ends it sooner."""

from dataclasses import replace
from math import nan

import numpy as np
import pytest

from erl.errors import RunError
from portfolio.replay.store import POPULATION
from tests.erl.hybrid.fakes import SEEDS, make_loop


def played(generations=1, **changes):
    loop = make_loop(**changes)
    for _ in range(generations):
        loop.generation()
    return loop


@pytest.mark.parametrize(
    ("changes", "players"),
    [
        ({"members": 5, "turns": [3, 2]}, ["m0 m1 m2 a b", "m3 m4 a b"]),
        ({"turns": [1, 0, 1, 0], "rollouts": 1}, ["m0 a", "a", "m1 a", "a"]),
        ({"fitness_episodes": 2}, ["m0 m0 m1 m1 a b"]),
        ({"members": 0}, ["a b"]),
        ({"learners": False}, ["m0 m1"]),
        ({"protected": 2, "island": 1}, ["m0 m1 p0 p1 i0 a b"]),
        ({"protected": 2, "turns": [(0, 1), (2, 1)]}, ["p0 a b", "m0 m1 p1 a b"]),
    ],
)
def test_members_play_in_one_step_each_and_learners_in_all(changes, players):
    assert played(**changes).runner.players() == [batch.split() for batch in players]


def test_members_share_their_starts_across_steps_and_rollouts_never_share_one():
    batches = played(2, turns=[1, 1], fitness_episodes=2).runner.batches
    assert [[job.seed for job in batch] for batch in batches] == [
        [SEEDS.episode("fitness", generation, episode) for episode in (0, 1)]
        + [SEEDS.episode("rollout", step, slot) for slot in (0, 1)]
        for generation in (1, 2)
        for step in (2 * generation - 1, 2 * generation)
    ]
    assert len({job.noise_seed for batch in batches for job in batch}) == 16


def test_every_burst_learner_and_breeding_has_a_stream_of_its_own():
    loop = played(2, turns=[1, 1])
    assert len({*loop.portfolio.draws, *(each.draw for each in loop.population.advances)}) == 4 * 3 + 2


def test_members_keep_the_generations_scaling_and_learners_follow_each_step():
    batches = played(2, turns=[1, 1], rollouts=1).runner.batches
    shifts = [[job.actor.scaling.shift.item() for job in batch] for batch in batches]
    assert shifts == [[0, 0], [0, 1], [2, 2], [2, 3]]


def test_replay_gets_scaled_rewards_and_selection_and_the_allocator_get_plain_returns():
    loop = make_loop(members=1, reward_scale=3)
    loop.runner.returns, loop.runner.ends_at = {"m0": 10, "a": 4, "b": -20}, {"a": 2}
    loop.generation()
    assert [([*each.rewards], each.terminated, each.producer) for each in loop.portfolio.replay.episodes] == [
        ([3] * 10, False, POPULATION),
        ([6] * 2, True, 0),
        ([-6] * 10, False, 1),
    ]
    assert loop.population.advances[0].fitness == [10]
    assert loop.portfolio.allocator.told == [[(0, 4), (1, -20)]]


def test_the_normaliser_sees_every_sound_observation_after_the_learners_have():
    loop = make_loop(turns=[1, 1], rollouts=1)
    loop.runner.returns, loop.runner.ends_at = {"m0": 1, "m1": nan, "a": [2, 3]}, {"a": 2}
    loop.generation()
    assert [*map(list, loop.normaliser.seen)] == [[1] * 11 + [2] * 3, [3] * 3]
    assert loop.portfolio.intake_shifts == [0, 1]


def test_the_normaliser_moves_without_learners_too():
    assert [*map(list, played(learners=False).normaliser.seen)] == [[0] * 22]


def test_fitness_is_the_mean_return_and_one_fault_spoils_it():
    loop = make_loop(members=3, turns=[2, 1], fitness_episodes=2)
    loop.runner.returns = {"m0": [1, 4], "m1": [9, nan], "m2": [-2, -6]}
    loop.generation()
    np.testing.assert_array_equal(loop.population.advances[0].fitness, [2.5, nan, -4])


def test_with_fixed_shares_a_step_earns_updates_for_all_its_frames():
    assert played(members=3, turns=[2, 1]).portfolio.earned == [20, 15]


def test_with_adaptive_shares_the_frames_that_enter_replay_earn_updates():
    assert played(members=3, turns=[2, 1], selection=(0, 100)).portfolio.earned == [20, 15]


@pytest.mark.parametrize(("warmup", "earned"), [(40, [20] * 3), (41, [20] * 2), (120, [20]), (121, [])])
def test_updates_begin_with_the_step_that_ends_the_warm_up(warmup, earned):
    assert played(3, warmup_frames=warmup).portfolio.earned == earned


def test_a_full_buffer_ends_the_warm_up():
    loop = make_loop(turns=[1, 1], warmup_frames=1000)
    loop.portfolio.replay.capacity = 50
    loop.generation()
    assert loop.portfolio.earned == [15]


def test_an_empty_buffer_earns_nothing_even_without_a_warm_up():
    loop = make_loop(members=0, rollouts=1)
    loop.runner.returns = {"a": nan}
    loop.generation()
    assert loop.portfolio.earned == []


@pytest.mark.parametrize(
    ("overlap", "order", "taken"),
    [(True, "start train wait store", [0, 15]), (False, "start wait store train", [15, 15])],
)
def test_with_overlap_a_steps_updates_are_taken_while_the_next_plays(overlap, order, taken):
    loop = played(turns=[1, 1], overlap=overlap)
    assert loop.events == 2 * order.split()
    assert loop.portfolio.taken == taken


def test_at_the_limit_no_step_starts_and_the_last_updates_come_before_the_last_evaluation():
    loop = make_loop(members=0, turns=[()] * 3, frames=20)
    record = loop.generation()
    assert loop.events == ["start", "train", "wait", "store", "train", "evaluate", "require a score"]
    assert loop.portfolio.taken == [0, 10]
    assert record.measurements == {0: {"updates": 10}}


def test_a_rollout_cut_by_the_limit_feeds_replay_but_not_the_allocator():
    loop = make_loop(rollouts=3, frames=34)
    loop.runner.returns = {"a": 1, "b": 2}
    loop.generation()
    assert [len(each.rewards) for each in loop.portfolio.replay.episodes] == [10, 10, 10, 4]
    assert loop.portfolio.allocator.told == [[(0, 1)]]
    assert loop.portfolio.earned == [17]


def test_a_member_cut_by_the_limit_has_no_fitness_and_nothing_is_selected():
    loop = make_loop(fitness_episodes=2, frames=35)
    loop.runner.returns = {"m0": 1, "m1": 50}
    np.testing.assert_array_equal(loop.generation().latest("population").fitness, [1, nan])
    assert loop.population.advances == [] and len(loop.population.concluded) == 1


def test_a_learner_that_is_reset_while_it_plays_is_not_credited_with_that_step(caplog):
    loop = make_loop(turns=[1, 1])
    loop.runner.returns, loop.portfolio.diverges = {"a": [1, 2], "b": [3, 4]}, {0: 1}
    loop.generation()
    assert loop.portfolio.allocator.told == [[(0, 1)], [(0, 2), (1, 4)]]
    assert caplog.text.count("The learner b diverged in generation 1") == 1


def test_each_side_is_charged_for_its_frames_and_the_learners_for_the_updates_too():
    loop = make_loop(overlap=False)
    loop.runner.ends_at = {"m1": 6, "a": 4}
    for _ in range(2):
        # The members play 16 frames and the learners 14. All 30 earn 15 updates, which cost 2 each.
        costs = loop.generation().costs
        assert costs["learners"] == pytest.approx(14 * 0.25 + 30)
        assert 16 * 0.25 <= costs["population"] < 20 * 0.25
    assert loop.engine.scheduler.cost() == pytest.approx(2 * (30 * 0.25 + 30))


def test_a_lineage_is_bred_when_its_last_member_has_played_even_in_a_later_generation_of_the_run():
    loop = make_loop(members=3, turns=[1])
    loop.runner.returns = {"m0": 1, "m1": 2, "m2": 3}
    assert [len(loop.generation().scored) for _ in range(4)] == [0, 0, 1, 0]
    assert [each.fitness for each in loop.population.advances] == [[1, 2, 3]]


def test_only_the_open_lineage_takes_migrants():
    advances = [each.population.advances[-1] for each in played(2, protected=2, island=2).lineages]
    assert [list(each.migrants) for each in advances] == [["b"], [], []]


def shared_returns(loop):
    """Of the members' episodes in replay."""
    episodes = loop.portfolio.replay.episodes
    return [round(each.rewards.sum()) for each in episodes if each.producer == POPULATION]


def test_the_open_lineage_shares_its_whole_first_generation_and_then_its_best_within_the_allowance():
    loop = make_loop(members=4, turns=[4], selection=(100, 20))
    loop.runner.returns = {"m0": 2, "m1": 9, "m2": 1, "m3": 5}
    loop.generation()
    loop.generation()
    assert shared_returns(loop) == [2, 9, 1, 5, 9, 5]


def test_frames_shared_beyond_the_allowance_are_taken_from_the_next_steps():
    loop = played(9, members=1, turns=[1], selection=(100, 2.5))
    assert len(shared_returns(loop)) == 1 + 2  # the first generation, and then an episode in four steps


@pytest.mark.parametrize(("record", "shared"), [(3, [9, 7]), (8, [9]), (9, [])])
@pytest.mark.parametrize("lineage", ["protected", "island"])
def test_another_lineage_shares_only_its_best_episodes_and_only_if_they_beat_the_learners(
    lineage, record, shared
):
    loop = make_loop(turns=[(0, 4)], selection=(record, 1000), **{lineage: 4})
    totals = [[6, 7], [1, 9], [2, 5], [3, nan]]  # the best quarter of the first generation scores 6
    loop.runner.returns = {f"{lineage[0]}{index}": each for index, each in enumerate(totals)}
    loop.generation()
    loop.generation()
    assert shared_returns(loop) == shared


def test_the_frames_of_the_operators_children_are_counted():
    loop = make_loop(members=6, turns=[2, 4], fitness_episodes=2)
    origins = ["elite", "mutation", "migrant", "crossover", "clone", "initial"]
    loop.population.members = [replace(loop.population.members[0], origin=each) for each in origins]
    loop.runner.ends_at = {"m1": 1, "m3": 2, "m4": 4}
    loop.generation()
    assert loop.counters.operator_frames == 2 * (1 + 2 + 4)


def test_the_best_learners_migrate_once_per_period():
    advances = played(4, migrants=2, migration_period=2).population.advances
    best = [("b", "genome 1"), ("c", "genome 2")]
    assert [list(each.migrants.items()) for each in advances] == [[], best, [], best]


def test_an_untrained_or_just_reset_learner_leaves_its_place_to_the_next():
    loop = make_loop(warmup_frames=1000)
    loop.portfolio.updates[:], loop.portfolio.diverges = [5, 0, 5], {0: 2}
    loop.generation()
    loop.generation()
    assert [list(each.migrants) for each in loop.population.advances] == [["a"], ["c"]]


def test_only_the_fates_of_migrants_are_counted():
    loop = make_loop(members=5)
    loop.population.fates = ["elite", "elite", "selected", "selected", "discarded"]
    for index in (1, 2, 3):
        loop.population.make_migrant(index)
    loop.generation()
    loop.generation()
    assert loop.counters.migrant_fates == {"elite": 2, "selected": 4, "discarded": 0}


def test_operators_that_ask_get_the_generations_states_as_the_network_sees_them():
    loop = make_loop(members=1, rollouts=1, wants_context=True)
    loop.runner.returns = {"m0": 5, "a": 8}
    loop.generation()
    context = loop.population.advances[0]
    assert context.states.shape == (256, 1) and set(context.states.ravel()) == {5 - 1, 8 - 1}
    assert context.critic == "the critic"
    assert played().population.advances[0].states.size == 0


def test_when_due_the_learners_and_the_best_member_race_without_noise():
    loop = make_loop(eval_every=70)
    loop.runner.returns = {"m1": 1}
    evaluations = [loop.generation().evaluation for _ in range(4)]
    assert [each and each.champion for each in evaluations] == [None, "champion 1", None, "champion 2"]
    assert [race.frames for race in loop.evaluator.races] == [80, 160]
    actors = loop.evaluator.races[0].actors
    assert [actor.name for actor in actors] == ["a", "b", "c", "m1"]
    assert not any(actor.noisy for actor in actors)
    assert "require a score" not in loop.events


def test_in_the_middle_of_a_lineages_generation_its_last_winner_races_and_the_others_stand_by():
    loop = played(members=3, turns=[1], eval_every=1)
    (race,) = loop.evaluator.races
    assert [actor.name for actor in race.actors] == ["a", "b", "c", "m0"]
    assert [actor.name for actor in race.fallbacks] == ["m1", "m2"]


def test_a_faulty_episode_reaches_the_allocator_but_not_replay_and_only_the_first_is_logged(caplog):
    loop = make_loop()
    loop.runner.returns = {"m1": nan, "a": nan, "b": 2}
    loop.generation()
    loop.generation()
    assert [each.producer for each in loop.portfolio.replay.episodes] == [POPULATION, 1] * 2
    np.testing.assert_array_equal(loop.portfolio.allocator.told[0], [(0, nan), (1, 2)])
    assert loop.counters.faults == 4
    assert caplog.text.count("was faulty") == caplog.text.count("member 101 met a NaN") == 1


def test_only_three_wholly_faulty_generations_in_a_row_stop_the_run():
    loop = make_loop(members=1, rollouts=1)
    loop.runner.returns = {"m0": nan, "a": [nan, nan, 1, nan, nan, nan]}
    for _ in range(5):
        loop.generation()
    with pytest.raises(RunError, match="3 generations in a row was faulty: member 100 met a NaN"):
        loop.generation()
