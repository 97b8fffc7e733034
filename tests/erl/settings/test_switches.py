"""A word for a bool parameter arrives as a bool."""

import pytest

import erl
from erl.settings.specs import complete_options, parse_spec, with_switches


def operator(fitness, *, greedy=False, mode="on", flag: bool | None = None, either: bool | str = False): ...


def options(text):
    return complete_options("selection", parse_spec(f"my.py:operator,{text}"), operator, 1)


@pytest.mark.parametrize("word", ["no", "No", "off", "FALSE", "false", "n", '"no"', "'no'", '"0"'])
def test_words_for_false(word):
    found = options(f"greedy={word},flag={word},either={word}")
    assert found["greedy"] is found["flag"] is found["either"] is False


@pytest.mark.parametrize(
    ("word", "value"), [("yes", True), ("ON", True), ("TRUE", True), ("None", None), ("none", None)]
)
def test_other_words(word, value):
    assert options(f"greedy={word}")["greedy"] is value


def test_text_stays_text_where_the_parameter_takes_it():
    found = options("mode=off,either=auto")
    assert (found["mode"], found["either"]) == ("off", "auto")


def test_text_that_the_code_itself_names_stays_text():
    def chooser(fitness, *, greedy=False):
        return greedy == "auto"

    assert with_switches("selection", chooser, {"greedy": "auto"}) == {"greedy": "auto"}


def test_other_text_for_a_switch_is_refused():
    with pytest.raises(
        erl.InputError, match=r"greedy of the selection my.py:operator is a switch.*true or false"
    ):
        options("greedy=nein")


def test_a_switch_of_a_base_class_counts():
    class Base:
        def __init__(self, windy=True): ...

    class Child(Base):
        def __init__(self, **options): ...

    assert with_switches("environment", Child, {"windy": "no"}) == {"windy": False}


def test_a_quoted_number_is_a_number_where_the_parameter_takes_one():
    def make(g=10.0, size=3, code="007", either: int | str = 0, mode=0): ...

    given = {"g": "9.81", "size": "5", "code": "008", "either": "5", "mode": "auto"}
    assert with_switches("environment", make, given) == given | {"g": 9.81, "size": 5}


def test_a_word_for_false_is_false_and_still_text_where_the_type_is_unknown():
    def make(greedy, windy=None, country="se", **more): ...

    given = {"greedy": "no", "windy": "Off", "country": "no", "other": "False"}
    found = with_switches("environment", make, given)
    assert found == given and [key for key in found if found[key]] == ["country"]
