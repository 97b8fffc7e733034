"""Held-out rows are as new to a model as the user's next rows will be."""

import numpy as np
import pandas as pd
import pytest

from erl import InputError
from erl.data.dataset import load_dataset
from erl.data.options import SupervisedOptions
from erl.migrations import migrated
from erl.settings.specs import parse_spec


def noise(rows=100, seed=0):
    rng = np.random.default_rng(seed)
    features = pd.DataFrame(rng.normal(size=(rows, 5)).round(4), columns=[*"abcde"])
    return features.assign(y=rng.choice(["no", "yes"], rows))


def copies():
    """Five copies of each of 100 rows, shuffled. The index tells the original."""
    return pd.concat([noise()] * 5).sample(frac=1, random_state=0)


def walks():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(400, 4)).cumsum(0), columns=[*"abcy"])


def shuffled(frame):
    return frame.sample(frac=1, random_state=0)


def parts_of(frame, data):
    """For each part, the labels in the frame's index of the rows that it holds."""
    return [set(frame.index[rows]) for rows in (data.split.training, data.split.validation, data.split.test)]


JITTER = np.random.default_rng(1).normal(0, 1e-3, 500)
LETTERS = pd.DataFrame(np.random.default_rng(0).choice([*"pqrs"], (100, 9)), columns=[*"abcdefghy"])
REPEATED = {
    "equal": (copies(), {}),
    "for a GAN": (copies().drop(columns="y"), {}),
    "each with its own Id": (copies().assign(Id=range(500)), {}),
    "with other labels": (copies().assign(y=noise(500, seed=1).y.to_numpy()), {}),
    "with a little noise": (copies().assign(a=copies().a.to_numpy() + JITTER), {}),
    "categories only": (pd.concat([LETTERS] * 5), {}),
    "of one patient": (copies().assign(a=JITTER, b=JITTER[::-1], patient_id=copies().index), {}),
    "named by group=": (
        noise(500).set_axis(np.arange(500) % 100).assign(site=np.arange(500) % 100),
        {"group": "site"},
    ),
}


@pytest.mark.parametrize("case", REPEATED)
def test_repeated_rows_stay_in_one_part(load, case):
    frame, options = REPEATED[case]
    parts = parts_of(frame, load(frame, **options))
    assert [*map(len, parts)] == [70, 15, 15] and len(set.union(*parts)) == 100


def test_repeated_pictures_stay_in_one_part(tmp_path):
    pictures = np.random.default_rng(0).integers(256, size=(40, 4, 4), dtype=np.uint8)
    np.savez(tmp_path / "x.npz", x=np.tile(pictures, (3, 1, 1)), y=np.arange(120) % 2)
    data = load_dataset(SupervisedOptions(data=str(tmp_path / "x.npz"), target="y"), seed=0)
    assert not set(data.split.training % 40) & set(data.split.test % 40)


def test_a_held_out_copy_is_scored_once_unless_repeats_are_apart(load):
    assert len(load(copies()).test.rows) == 15
    assert len(load(copies(), repeats="apart").test.rows) == 75


def test_rows_that_are_equal_by_chance_are_split_one_by_one(load):
    bits = pd.DataFrame(np.random.default_rng(0).integers(2, size=(400, 3)), columns=[*"abc"])
    assert load(bits.assign(y=bits.a ^ bits.b)).split.grouped_rows == 0


def test_a_class_that_is_one_tight_cluster_is_not_held_out_whole(load):
    frame = copies().assign(a=copies().a.to_numpy() + JITTER, y=[f"class {each}" for each in copies().index])
    data = load(frame)
    assert set(data.test.targets) <= set(data.training.targets)


def test_too_few_distinct_rows_are_refused(load):
    with pytest.raises(InputError, match=r"has 10 groups .* repeats=apart"):
        load(pd.concat([noise(10)] * 3), repeats="together")


IN_TIME_ORDER = {
    "random walks": walks(),
    "classes": walks().assign(y=np.sin(np.arange(400) / 12) > 0),
    "shuffled, with dates": shuffled(walks().assign(when=pd.date_range("2020-01-01", periods=400))),
    "shuffled, with a counter": shuffled(walks().assign(step=range(400))),
    "latest first, with dates": noise(400).assign(when=pd.date_range("2020-01-01", periods=400))[::-1],
}


@pytest.mark.parametrize("case", IN_TIME_ORDER)
def test_the_latest_rows_of_a_time_series_are_held_out(load, case):
    frame = IN_TIME_ORDER[case]
    assert parts_of(frame, load(frame)) == [set(range(280)), set(range(280, 340)), set(range(340, 400))]


@pytest.mark.parametrize("key", ["a", "y", "class"])
def test_a_table_that_is_merely_sorted_is_shuffled(load, key):
    frame = noise(400).assign(y=lambda frame: (frame.a + frame.b / 2).round(3))
    frame = frame.assign(y=frame.y > 0).sort_values("y") if key == "class" else frame.sort_values(key)
    assert load(frame).split.is_shuffled


def test_the_user_can_choose_the_order(load):
    assert load(walks(), shuffle=True).split.is_shuffled
    assert parts_of(noise(), load(noise(), order="b"))[2] == set(noise().b.nlargest(15).index)


IDENTIFIERS = {
    "Id": range(1, 101),
    "n": range(100, 0, -1),
    "ref": np.random.default_rng(0).integers(1, 9, 100).cumsum(),
    "sample": [f"S-{each:03}" for each in range(100)],
}


@pytest.mark.parametrize("name", IDENTIFIERS)
def test_a_column_that_numbers_sorted_rows_is_not_learnt_from(load, name):
    frame = noise().sort_values("y").assign(**{name: IDENTIFIERS[name]})
    assert load(frame).coder.names == [*"abcde"]


def test_whole_measurements_and_columns_named_by_numbers_are_learnt_from(load):
    frame = noise().assign(salary=np.random.default_rng(0).choice(90_000, 100, replace=False), Id=range(100))
    assert load(frame, numbers="Id").coder.names[-2:] == ["salary", "Id"]


def test_a_study_of_format_1_keeps_the_columns_and_the_split_that_its_runs_had(load):
    study = {"runs": {"a": {"settings": {"objective": 'supervised,data="x.csv",target="y",shuffle=true'}}}}
    options = parse_spec(migrated("study", study, 1)["runs"]["a"]["settings"]["objective"]).options
    data = load(
        copies().assign(Id=range(500)),
        **{name: options[name] for name in options.keys() - {"data", "target"}},
    )
    assert "Id" in data.coder.names and len(data.test.rows) == 75
