"""What --constraint accepts, and what it says of the rest."""

import pytest

import erl


@pytest.mark.parametrize(
    ("given", "read"),
    [
        ("cost<=5", ("cost<=5",)),
        (" cost ≤ 5.0 ", ("cost<=5",)),
        ("'cost:sum<=1e-3'", ("cost<=0.001",)),  # Windows' cmd leaves single quotes in
        ("episode_length>=1k", ("episode_length>=1000",)),
        ("cost<=5, motor/current:max<=-2", ("cost<=5", "motor/current:max<=-2")),
        (["cost<=5", "cost <= 5", "is_success:last>=.9"], ("cost<=5", "is_success:last>=0.9")),
        ("[cost<=5,cost>=1]", ("cost<=5", "cost>=1")),
    ],
)
def test_a_limit_is_read_as_people_type_it(given, read):
    assert erl.Config(env="Pendulum-v1", constraint=given).constraint == read


@pytest.mark.parametrize(
    ("given", "remedy"),
    [
        ("episode_length", "keep the quotes"),  # all that a shell leaves of episode_length>=1000
        ("cost<5", "then <= or >="),
        ("cost==5", "then <= or >="),
        ("<=5", "write a key"),
        ("5>=cost", "'cost' is not a number"),
        ("cost<=0,5", "'0,5' is not a number"),
        ("cost<=nan", "'nan' is not a number"),
        ("0<=cost<=5", "is not a number"),
        ("cost:max>=1", "it takes <="),
        ("height:min>=1", "bound its :max"),
        ("episode_length:max<=9", "leave out :max"),
        (["cost<=1", "cost>=2"], "no policy can keep both"),
    ],
)
def test_a_limit_that_cannot_be_read_is_refused_with_the_remedy(given, remedy):
    with pytest.raises(erl.InputError, match=remedy):
        erl.Config(env="Pendulum-v1", constraint=given)


def test_a_function_is_told_to_return_its_violation():
    with pytest.raises(erl.InputError, match="return its violation"):
        erl.Config(objective="sphere", constraint="cost<=5")
