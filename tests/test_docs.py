"""The reference pages say what the code does."""

import re

import pytest

import erl
import populations
from erl.commands.flags import flag, shown_default
from erl.hybrid.build.defaults import CONTINUOUS_LEARNERS, DISCRETE_LEARNERS, FOCUSED
from erl.settings.config import settings_with
from erl.settings.specs import parse_spec
from erl.settings.traits import Trait
from tests.runs import ROOT, log, tiny

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def test_every_setting_is_listed_with_its_default():
    text = page("reference/settings")
    for name, field in erl.Config.model_fields.items():
        assert f"| `{flag(name)}` | {shown_default(name)} | {field.description} |" in text
    assert "\n".join(CONTINUOUS_LEARNERS) in text and "\n".join(DISCRETE_LEARNERS) in page("guides/discrete")
    assert all(f"| `{flag(name)}` | `{value}` |" in text for name, value in FOCUSED.items())


def test_every_option_and_log_column_is_explained(tmp_path):
    config = erl.train(tiny(tmp_path, frames=10, learners="sac", transfer_env=["Pendulum-v1"])).config
    listed = {
        key: float(value) for key, value in re.findall(r"`(\w+)=([\d.e-]+)`", page("reference/settings"))
    }
    for spec in (config.mutation, config.crossover, config.allocator, config.split):
        assert parse_spec(spec).options.items() <= listed.items()
    for name in ("progress", "learners", "population", "islands", "transfer"):
        section = page("reference/logs").split(f"## {name}.csv")[1].split("\n## ")[0]
        assert [column for column in log(tmp_path, name).columns[2:] if f"`{column}`" not in section] == []


def test_a_functions_settings_and_log_columns_are_listed(tmp_path):
    run, section = (
        erl.train(erl.Config(objective="sphere", frames=10, out=tmp_path)),
        page("reference/logs").split("## For a f")[1],
    )
    for name in ("progress", "population"):
        assert ", ".join(f"`{column}`" for column in run.log(name).columns[2:]) in section
    listed = set(
        re.findall(r"`(--[\w-]+)`", page("guides/functions").split("## Settings")[1].split("\n## ")[0])
    )
    assert listed | {"--objective", "--objective-kwargs"} == set(map(flag, settings_with(Trait.FUNCTION)))


def test_every_public_name_is_on_the_api_page():
    names = [
        *erl.__all__,
        *erl.learners.__all__,
        *populations.__all__,
        *populations.selection.__all__,
        *populations.mutation.__all__,
    ]
    assert [name for name in names if not re.search(rf"`{name}[`(]", page("reference/api"))] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    targets = re.findall(r"\]\((?!http)([^)#]+)", path.read_text())
    assert [target for target in targets if not (path.parent / target).exists()] == []


def test_the_example_environment_trains(tmp_path):
    run = erl.train(
        tiny(tmp_path, env=f"{ROOT}/examples/reach.py:Reach", env_kwargs={"speed": 0.2}, frames=300)
    )
    assert run.finished and run.test_return < 0
