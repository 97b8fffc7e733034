"""Files of episodes, as users save them."""

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

from erl.demonstrations.files import read_episodes
from erl.envs.task import open_task
from erl.envs.wrappers import WrapperConfig
from erl.errors import InputError
from tests.envs import Sampled
from tests.vector_envs import Walk

OBSERVATIONS = np.arange(12).reshape(6, 2) / 16
COLUMNS = {
    "episode": [7, 7, 7, 2, 2, 2],
    "obs_0": OBSERVATIONS[:, 0],
    "obs_1": OBSERVATIONS[:, 1],
    "action": [0, 1, 2, 3, 4, 2],
    "reward": [1, 2, 3, 4, 5, 6],
    "terminated": [False] * 5 + [True],
}


def task_with(observations=None, actions=None, **settings):
    given = {
        "observation_space": observations or spaces.Box(0, 1, (2,)),
        "action_space": actions or spaces.Box(0, 4, (1,)),
    }
    return open_task(Sampled, given, WrapperConfig(**settings), max_episode_steps=3)


def from_csv(tmp_path, changes=(), task=None, options=(), **dialect):
    columns = {name: each for name, each in (COLUMNS | dict(changes)).items() if each is not None}
    pd.DataFrame(columns).to_csv(path := tmp_path / "log.csv", index=False, **dialect)
    return read_episodes(path, dict(options), task or task_with())


def from_npz(tmp_path, task=None, **arrays):
    np.savez(path := tmp_path / "log.npz", **arrays)
    return read_episodes(path, {}, task or task_with())


def assert_as_written(episodes):
    first, second = episodes
    assert np.array_equal(np.vstack([first.states, second.states]), OBSERVATIONS)
    assert [*first.actions[:, 0], *second.actions[:, 0]] == [-1, -0.5, 0, 0.5, 1, 0]
    assert [*first.rewards, *second.rewards] == COLUMNS["reward"]
    assert (first.terminated, second.terminated) == (False, True)


def test_a_step_enters_replay_only_if_it_is_terminal_or_has_a_next_observation(tmp_path):
    assert_as_written(episodes := from_csv(tmp_path))
    cut, ended = (each.experience() for each in episodes)
    assert cut.rewards.tolist() == [1, 2] and np.array_equal(cut.observations, OBSERVATIONS[:3])
    assert ended.rewards.tolist() == [4, 5, 6] and len(ended.observations) == 4
    assert [each.experience() for each in from_csv(tmp_path, {"reward": None})] == [None, None]


@pytest.mark.parametrize(
    "changes",
    [
        {"obs_0": None, "obs_1": None, "State[10]": OBSERVATIONS[:, 1], "State[9]": OBSERVATIONS[:, 0]},
        {"obs_0": None, "obs_1": None, "obs_speed": OBSERVATIONS[:, 0], "obs_angle": OBSERVATIONS[:, 1]},
        {"episode": None, "timeouts": [0, 0, 1, 0, 0, 0], "time": range(6)},
        {"episode": None, "episode_starts": [1, 0, 0, 1, 0, 0]},
        {"episode": ["b", "b", "b", "a", "a", "a"], "terminated": ["FALSE"] * 5 + ["TRUE"]},
    ],
)
def test_the_usual_names_need_no_options(tmp_path, changes):
    assert_as_written(from_csv(tmp_path, changes))


def test_other_names_and_dialects_are_options(tmp_path):
    changes = {"obs_0": None, "obs_1": None, "y": OBSERVATIONS[:, 1], "X": OBSERVATIONS[:, 0]}
    options = {"observation": "x+y", "decimal": ","}
    assert_as_written(from_csv(tmp_path, changes, options=options, sep=";", decimal=","))


def test_columns_that_are_listed_with_commas_are_told_to_use_plus(tmp_path):
    with pytest.raises(InputError, match=r"as in obs_0\+obs_1"):
        from_csv(tmp_path, options={"observation": "obs_0,obs_1"})


def test_done_at_the_time_limit_is_no_terminal_state(tmp_path):
    episodes = from_csv(tmp_path, {"episode": None, "terminated": None, "done": [0, 0, 1, 0, 1, 0]})
    assert [(len(each.actions), each.terminated) for each in episodes] == [(3, False), (2, True), (1, False)]


def test_arrays_may_be_of_steps_of_transitions_or_of_episodes(tmp_path):
    arrays = {name: np.array(COLUMNS[name]) for name in ("action", "reward", "terminated")}
    assert_as_written(from_npz(tmp_path, observations=OBSERVATIONS, episode=COLUMNS["episode"], **arrays))

    longer = np.concatenate([OBSERVATIONS.reshape(2, 3, 2), np.ones((2, 1, 2))], axis=1)
    transitions = from_npz(tmp_path, obs=OBSERVATIONS, next_obs=longer[:, 1:].reshape(6, 2), **arrays)
    by_episode = from_npz(tmp_path, obs=longer, **{name: each.reshape(2, 3) for name, each in arrays.items()})
    for episodes in (transitions, by_episode):
        assert_as_written(episodes)
        assert np.array_equal([each.experience().observations for each in episodes], longer)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"action": [0, 1, 2, 40, 0, 0]},
            "row 5 of the column 'action' is 40, outside the action space, 0 to 4",
        ),
        ({"obs_1": [0, 90, 0, 0, 0, 0]}, "row 3 of the column 'obs_1' is 90, outside the observation space"),
        ({"reward": [1, None, 1, 1, 1, 1]}, "row 3 of the column 'reward' is empty"),
        ({"obs_0": [0, 0, "high", 0, 0, 0]}, "row 4 of the column 'obs_0' is 'high'"),
        ({"terminated": [0, 0, 2, 0, 0, 0]}, "row 4 of the column 'terminated' is 2, and must be 0 or 1"),
        ({"obs_1": None}, r"observation needs 2 columns, and .* has 1 \(obs_0\).*observation=A\+B"),
        ({"episode": [0, 1, 0, 1, 0, 1]}, "row 4 of the column 'episode' goes back to an earlier episode"),
        (
            {"episode": [0, 0, 1, 1, 1, 2], "terminated": None, "reward": [0, 9, 0, 0, 0, 0]},
            "ends early with the unusual reward 9, in row 3 .* Add a column called terminated",
        ),
        ({"episode": None, "terminated": None}, "does not say where episodes end"),
    ],
)
def test_what_does_not_fit_is_refused_by_row_and_column(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        from_csv(tmp_path, changes)


def test_arrays_that_do_not_fit_are_refused(tmp_path):
    observations, task = OBSERVATIONS.copy(), task_with(actions=spaces.Discrete(3, start=1))
    with pytest.raises(
        InputError, match=r"row 2, column 0 of the array 'actions' .* whole number from 1 to 3"
    ):
        from_npz(tmp_path, task, observations=observations[:3], actions=[1, 3, 0])
    with pytest.raises(InputError, match=r"'observations' has the shape \(6, 2\), and the actions' begins"):
        from_npz(tmp_path, task, observations=observations, actions=[1, 1, 1])
    observations[1, 1] = np.nan
    with pytest.raises(InputError, match=r"row 1, column 1 of the array 'observations' .* is nan"):
        from_npz(tmp_path, task, observations=observations[:3], actions=[1, 1, 1])


def played(env, seed):
    """A row for each step, of the environment's own observation, its mask and a choice that it allows."""
    observation, info = env.reset(seed=seed)
    rows, is_over = [], False
    while not is_over:
        mask = info["action_mask"] if "action_mask" in info else observation["action_mask"]
        rows.append((observation, mask, 1 + int(mask.argmax())))
        observation, _, terminated, truncated, info = env.step(rows[-1][2])
        is_over = terminated or truncated
    return rows


@pytest.mark.parametrize(("mask", "stack"), [("info", 1), ("info", 3), ("entry", 1), ("entry", 2)])
def test_a_file_is_encoded_as_the_run_would_see_its_episode(tmp_path, mask, stack):
    keywords = {"observed": "dict", "mask": mask}
    task = open_task(Walk, keywords, WrapperConfig(frame_stack=stack, action_mask="auto"))
    observations, masks, actions = zip(*played(Walk(**keywords), 3), strict=True)
    arrays = {f"obs.{key}": [each[key] for each in observations] for key in reversed(observations[0])}
    arrays |= {"action_mask": masks} if mask == "info" else {}
    (episode,) = from_npz(tmp_path, task, actions=actions, **arrays)

    env = task.source.make()
    seen = [task.observations.encode(env.reset(seed=3)[0], False)]
    seen += [task.observations.encode(env.step(each)[0], False) for each in actions[:-1]]
    assert len(seen) > stack and np.array_equal(episode.states, np.concatenate(seen))
    with pytest.raises(InputError, match=r"row 0, column 0 of the array 'actions' .* mask forbids"):
        from_npz(tmp_path, task, actions=[1 + masks[0].argmin(), *actions[1:]], **arrays)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_minari_data_set_is_found_by_its_id_and_copied_into_the_run(tmp_path, monkeypatch):
    import minari
    from minari.data_collector import EpisodeBuffer

    import erl
    from tests.runs import tiny

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "sets"))
    observations, ends = np.linspace(0, 1, 12, dtype=np.float32).reshape(4, 3), [False] * 3
    steps = {"actions": np.ones((3, 1)), "rewards": [1, 2, 3], "terminations": ends, "truncations": ends}
    env, buffers = gymnasium.make("Pendulum-v1"), [EpisodeBuffer(observations=observations, **steps)] * 2
    minari.create_dataset_from_buffers("rig/pid-v0", buffers, env)
    erl.train(tiny(tmp_path / "run", demonstrations="rig/pid-v0", frames=60))
    episodes = read_episodes(tmp_path / "run" / "demonstrations.npz", {}, open_task("Pendulum-v1", {}))
    assert [each.rewards.tolist() for each in episodes] == [[1, 2, 3]] * 2
    assert np.array_equal(episodes[1].observations, observations) and (episodes[1].actions == 0.5).all()


def test_rows_of_single_steps_are_refused_where_frames_are_skipped(tmp_path):
    assert_as_written(from_csv(tmp_path, task=task_with(frame_skip=2)))
    with pytest.raises(InputError, match="an episode of 6 rows, and with --frame-skip 2 one has at most"):
        from_csv(tmp_path, {"episode": [0] * 6}, task_with(frame_skip=2))
