"""A state comes back exactly from a checkpoint's file, whichever format wrote it."""

import random
from collections import OrderedDict, deque

import numpy as np
import pytest

from erl import storage
from erl.migrations import migrated
from erl.settings.keywords import read_keywords, same_keywords, storable_keywords
from populations.serialisation import StateSerialiser, Unstorable


def through_a_file(state, folder):
    storage.save(folder / "state", "state", StateSerialiser().encode(state))
    return StateSerialiser().decode(storage.load(folder / "state", "state"))


def test_values_keep_their_types(tmp_path):
    state = {
        "containers": (1, [2.5, None], {3}, deque("ab", maxlen=2), {(1, 2): "key", 3: True}),
        "scalars": [np.float32(0.1), np.float64("nan"), np.uint64(2**64 - 1), np.bool_(True), 10**30],
        "like tags": [{"$array": "a"}, {"$tuple": [1]}],
        "a/b": np.arange(3, dtype=np.int8),
        "a": {"b": np.ones((2, 3)).T},
    }
    assert repr(through_a_file(state, tmp_path)) == repr(state)
    assert type(through_a_file(OrderedDict(a=1), tmp_path)) is dict


@pytest.mark.parametrize(
    "generator",
    [
        np.random.default_rng(1),
        np.random.Generator(np.random.Philox(1)),
        np.random.RandomState(1),
        random.Random(1),
    ],
)
def test_a_generator_goes_on_with_the_same_draws(generator, tmp_path):
    def draw(source):
        return source.gauss() if isinstance(source, random.Random) else source.normal()

    draw(generator)
    restored = through_a_file(generator, tmp_path)
    assert [draw(restored), draw(restored)] == [draw(generator), draw(generator)]


def test_what_cannot_be_stored_is_named_with_its_place():
    with pytest.raises(Unstorable, match=r"state\['seen'\]\[1\] is an array of <U1"):
        StateSerialiser().encode({"seen": (0, np.array(["a"]))}, ("state",))


def test_keywords_that_look_like_tags_stay_as_they_are(tmp_path):
    keywords = {"shape": (2, 3), "odd": {"$array": "x"}}
    storage.save(tmp_path / "info", "info", storable_keywords(keywords)[0])
    assert read_keywords(stored := storage.load(tmp_path / "info", "info")) == keywords
    assert same_keywords(stored, stored | {"shape": [2, 3]})
    assert not same_keywords(stored, stored | {"shape": [2, 4]})


def test_an_operators_state_of_format_1_is_migrated():
    generator = np.random.default_rng(3)
    items = [
        ["values", {"tuple": [{"scalar": np.array(0.5, np.float32)}, {"list": [{"array": np.ones(2)}]}]}],
        ["recent", {"deque": [{"dict": [[1, None]]}], "maxlen": 4}],
        ["rng", {"generator": generator.bit_generator.state}],
    ]
    tree = migrated("population", {"settings": {}, "population": {"selection": {"dict": items}}}, 1)
    state = StateSerialiser().decode(tree["population"]["selection"])
    assert state.pop("rng").random() == generator.random()
    assert repr(state) == repr({"values": (np.float32(0.5), [np.ones(2)]), "recent": deque([{1: None}], 4)})


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        (
            "evolution",
            "cem,noise=0.001,final_noise=1e-05,decay=1",
            "cem,noise=0.001,final_noise=null,decay=1",
        ),
        ("evolution", "map-elites,offset=0.0,gradient_share=1", 'map-elites,offset="auto",gradient_share=1'),
        ("mutation", "gaussian,sigma=0.02", "gaussian,sigma=null"),
        ("mutation", "gaussian,sigma=0.025", "gaussian,sigma=0.025"),
    ],
)
def test_a_saved_evolution_of_format_1_gets_todays_defaults(name, old, new):
    assert migrated("population", {"settings": {name: old}, "population": {}}, 1)["settings"] == {name: new}


def test_format_1_settings_lose_sparse_scaling_and_the_operators_that_cem_ignored():
    stored = {"evolution": "cem", "selection": "rank", "mutation": "gaussian", "sparse_scaling": False}
    settings = migrated("population", {"settings": stored, "population": {}}, 1)["settings"]
    assert settings == {"evolution": "cem", "selection": "tournament,size=3", "mutation": "ssne"}
