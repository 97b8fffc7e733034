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
from portfolio.table import CONTINUOUS, DISCRETE, PER_PIXEL, PLANNING
from tests.runs import ROOT, log, tiny

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
SOURCE_FOLDERS = ("erl", "populations", "portfolio", "trackers", "examples", "benchmarks")


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def section(name, heading):
    return page(name).split(f"\n## {heading}\n")[1].split("\n## ")[0]


def anchors(path):
    """Those that GitHub gives to the headings. A comment in a code block is no heading."""
    prose = re.sub(r"^```.*?^```", "", path.read_text(), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.+)", prose, flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(folder, link):
    name, _, anchor = link.partition("#")
    return (folder / name).exists() and (not anchor or anchor in anchors(folder / name))


def test_every_setting_is_listed_with_its_default():
    text = page("reference/settings")
    for name, field in erl.Config.model_fields.items():
        assert f"| `{flag(name)}` | {shown_default(name)} | {field.description} |" in text
    assert "\n".join(CONTINUOUS_LEARNERS) in text and "\n".join(DISCRETE_LEARNERS) in page("guides/discrete")
    assert all(f"| `{flag(name)}` | `{value}` |" in text for name, value in FOCUSED.items())


def test_every_option_and_log_column_is_explained(tmp_path):
    config = erl.train(tiny(tmp_path, frames=10, learners="sac", transfer_env=["Pendulum-v1"])).config
    for spec, name, heading in [
        (config.selection, "reference/operators", "Selection"),
        (config.mutation, "reference/operators", "Mutation"),
        (config.crossover, "reference/operators", "Crossover"),
        (config.allocator, "reference/operators", "Allocators"),
        (config.split, "reference/settings", "SPECs"),
    ]:
        listed = re.findall(r"`(\w+)=([\d.e-]+)`", section(name, heading))
        assert set(parse_spec(spec).options.items()) <= {(key, float(value)) for key, value in listed}
    for name in ("progress", "learners", "population", "islands", "transfer"):
        text = section("reference/logs", f"{name}.csv")
        assert [column for column in log(tmp_path, name).columns[2:] if f"`{column}`" not in text] == []


def test_a_functions_settings_and_log_columns_are_listed(tmp_path):
    run = erl.train(erl.Config(objective="sphere", frames=10, out=tmp_path))
    text = section("reference/logs", "For a function")
    for name in ("progress", "population"):
        assert ", ".join(f"`{column}`" for column in run.log(name).columns[2:]) in text
    listed = set(re.findall(r"`(--[\w-]+)`", section("reference/objectives", "Settings")))
    assert listed | {"--objective", "--objective-kwargs"} == set(map(flag, settings_with(Trait.FUNCTION)))


def test_every_learner_and_its_options_are_listed():
    text = page("reference/learners") + section("reference/data", "Per-pixel agents")
    entries = [*CONTINUOUS.items(), *DISCRETE.items(), *PLANNING.items(), *PER_PIXEL.items()]
    names = {each for name, entry in entries for each in (name, *entry.settings_type.model_fields)}
    assert [name for name in sorted(names) if not re.search(rf"`{name}[`=]", text)] == []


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
    links = re.findall(r"\]\((?!http)([^)]+)\)", path.read_text())
    links = [path.name + link if link.startswith("#") else link for link in links]
    assert [link for link in links if not leads_somewhere(path.parent, link)] == []


def test_the_pages_that_the_source_names_exist():
    sources = [
        path
        for folder in SOURCE_FOLDERS
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".c", ".h", ".toml")
    ]
    named = {
        (link, path.name)
        for path in sources
        for link in re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", path.read_text())
    }
    assert named
    assert [(link, source) for link, source in named if not leads_somewhere(ROOT, link)] == []


def test_the_example_environment_trains(tmp_path):
    run = erl.train(
        tiny(tmp_path, env=f"{ROOT}/examples/reach.py:Reach", env_kwargs={"speed": 0.2}, frames=300)
    )
    assert run.finished and run.test_return < 0
