"""The generation loop, against fakes. An episode has 10 steps unless a test ends it sooner."""

from math import isnan, nan

import numpy as np
import pytest
from erl.hybrid.split import Outcome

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
        ({"members": 5, "rounds": 2}, ["m0 m1 m2 a b", "m3 m4 a b"]),
        ({"rounds": 4, "rollouts": 1}, ["m0 a", "a", "m1 a", "a"]),
        ({"fitness_episodes": 2}, ["m0 m0 m1 m1 a b"]),
        ({"members": 0}, ["a b"]),
        ({"learners": False, "rounds": 3}, ["m0 m1"]),
    ],
)
def test_members_play_in_one_round_each_and_learners_in_all(changes, players):
    assert played(**changes).runner.players() == [batch.split() for batch in players]


def test_members_share_their_starts_across_rounds_and_rollouts_never_share_one():
    batches = played(2, rounds=2, fitness_episodes=2).runner.batches
    # Stored runs go on only as long as these keys stay.
    assert [[job.seed for job in batch] for batch in batches] == [
        [SEEDS.episode("fitness", generation, episode) for episode in (0, 1)]
        + [SEEDS.episode("rollout", generation, index, slot) for slot in (0, 1)]
        for generation in (1, 2)
        for index in (0, 1)
    ]
    assert len({job.noise_seed for batch in batches for job in batch}) == 16


def test_every_burst_learner_and_breeding_has_a_stream_of_its_own():
    loop = played(2, rounds=2)
    assert len({*loop.portfolio.draws, *(each.draw for each in loop.population.advances)}) == 4 * 3 + 2


def test_members_keep_the_generations_scaling_and_learners_follow_each_round():
    batches = played(2, rounds=2, rollouts=1).runner.batches
    shifts = [[job.actor.scaling.shift.item() for job in batch] for batch in batches]
    assert shifts == [[0, 0], [0, 1], [2, 2], [2, 3]]


def test_replay_gets_scaled_rewards_and_selection_and_the_allocator_get_plain_returns():
    loop = make_loop(members=1, reward_scale=3)
    loop.runner.returns, loop.runner.ends_at = {"m0": 10, "a": 4, "b": -20}, {"a": 2}
    loop.generation()
    assert [(each.rewards, each.terminated, each.producer) for each in loop.portfolio.replay.episodes] == [
        ([3] * 10, False, POPULATION),
        ([6] * 2, True, 0),
        ([-6] * 10, False, 1),
    ]
    assert loop.population.advances[0].fitness == [10]
    assert loop.portfolio.allocator.told == [[(0, 4), (1, -20)]]


def test_the_normaliser_sees_every_sound_observation_after_the_learners_have():
    loop = make_loop(rounds=2, rollouts=1)
    loop.runner.returns, loop.runner.ends_at = {"m0": 1, "m1": nan, "a": [2, 3]}, {"a": 2}
    loop.generation()
    assert loop.normaliser.seen == [[1] * 11 + [2] * 3, [3] * 3]
    assert loop.portfolio.intake_shifts == [0, 1]


def test_the_normaliser_moves_without_learners_too():
    assert played(learners=False).normaliser.seen == [[0] * 22]


def test_fitness_is_the_mean_return_and_one_fault_spoils_it():
    loop = make_loop(members=3, rounds=2, fitness_episodes=2)
    loop.runner.returns = {"m0": [1, 4], "m1": [9, nan], "m2": [-2, -6]}
    loop.generation()
    np.testing.assert_array_equal(loop.population.advances[0].fitness, [2.5, nan, -4])


def test_a_round_earns_updates_for_all_its_frames_at_the_plans_intensity():
    # 40 and 30 frames, at 0.5 updates each and a quarter of that rate.
    assert played(members=3, rounds=2, intensity=0.25).portfolio.earned == [5, 3.75]


@pytest.mark.parametrize(("warmup", "earned"), [(40, [20] * 3), (41, [20] * 2), (120, [20]), (121, [])])
def test_updates_begin_with_the_round_that_ends_the_warm_up(warmup, earned):
    assert played(3, warmup_frames=warmup).portfolio.earned == earned


def test_a_full_buffer_ends_the_warm_up():
    loop = make_loop(rounds=2, warmup_frames=1000)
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
def test_with_overlap_a_rounds_updates_are_taken_while_the_next_plays(overlap, order, taken):
    loop = played(rounds=2, overlap=overlap)
    assert loop.events == 2 * order.split()
    assert loop.portfolio.taken == taken


def test_at_the_limit_no_round_starts_and_the_last_updates_come_before_the_last_evaluation():
    loop = make_loop(members=0, rounds=3, frames=20)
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
    np.testing.assert_array_equal(loop.generation().fitness, [1, nan])
    assert loop.population.advances == loop.split.outcomes == []


def test_a_learner_that_is_reset_while_it_plays_is_not_credited_with_that_round(caplog):
    loop = make_loop(rounds=2)
    loop.runner.returns, loop.portfolio.diverges = {"a": [1, 2], "b": [3, 4]}, {0: 1}
    assert loop.generation().diverged == [1]
    assert loop.portfolio.allocator.told == [[(0, 1)], [(0, 2), (1, 4)]]
    assert caplog.text.count("The learner b diverged in generation 1") == 1


def test_the_split_is_asked_with_the_cost_of_a_frames_updates():
    assert played(rollouts=3, updates_per_frame=4).split.asked == [(3, 0.25, 4 * 2)]


def test_the_split_hears_of_the_last_winner_the_best_learner_and_this_generations_costs():
    loop = make_loop(overlap=False)
    loop.runner.returns, loop.runner.ends_at = {"m0": 3, "m1": 8}, {"m1": 6, "a": 4}
    loop.generation()
    loop.generation()
    # The members play 16 frames and the learners 14. All 30 earn 15 updates, which cost 2 each.
    assert loop.split.outcomes == 2 * [
        Outcome(
            evolution_score=3,
            winner_was_migrant=False,
            gradient_score=9,
            member_frames=16,
            rollout_length=7,
            evolution_cost=16 * 0.25,
            gradient_cost=14 * 0.25 + 30,
        )
    ]


def test_gradients_have_no_level_before_a_learner_has_a_value():
    loop = make_loop()
    loop.portfolio.order = []
    loop.generation()
    assert isnan(loop.split.outcomes[0].gradient_score)


def test_a_migrants_win_marks_the_next_generations_level_as_imported():
    loop = make_loop()
    loop.population.make_migrant(1)
    loop.runner.returns = {"m0": 5, "m1": [9, 1, 1]}
    for _ in range(3):
        loop.generation()
    assert [outcome.winner_was_migrant for outcome in loop.split.outcomes] == [False, True, False]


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
    assert evaluations == [None, "evaluation 1", None, "evaluation 2"]
    assert [race.frames for race in loop.evaluator.races] == [80, 160]
    actors = loop.evaluator.races[0].actors
    assert [actor.name for actor in actors] == ["a", "b", "c", "m1"]
    assert not any(actor.noisy for actor in actors)
    assert "require a score" not in loop.events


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
