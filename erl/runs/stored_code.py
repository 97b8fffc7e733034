"""The code that a stored config names, checked and found before any of it runs."""

from collections.abc import Collection
from pathlib import Path

from erl.envs.recognition import require_environment_or_wrapper, require_harmless
from erl.errors import InputError
from erl.plugins.trust import StoredCode, strings_in
from erl.plugins.user_code import file_of, is_standard_library
from erl.settings.config import Config, changes_for_constraints, settings_with
from erl.settings.specs import parse_spec
from erl.settings.stored import code_references, keyword_values, map_references, spec_options
from erl.settings.traits import Trait


def with_code_found(config: Config, code: StoredCode) -> Config:
    """The config with the run's copies standing in for lost files. Code that is not trusted is refused."""
    config, options = map_references(config, code.find), [keyword_values(config), spec_options(config)]
    code.check_keywords(options)
    for reference in code_references(config):
        if isinstance(reference, str) and is_standard_library(reference):
            raise InputError(
                f"config.toml names {reference!r} from Python's own library, which is no environment or "
                "operator, so it is not called. Check where this run came from."
            )
    if code.is_trusted or code.is_own_run:
        return config
    # These are called with the stored keywords alone, so any installed function could be made to do harm.
    specs = [
        parse_spec(each).name for each in (*config.wrapper, *config.transfer_env) if isinstance(each, str)
    ]
    for reference in (config.env, config.test_env, *specs):
        if isinstance(reference, str) and not file_of(reference) and reference not in code.named:
            require_environment_or_wrapper(reference)
    for text in set(strings_in(options)) - set(code.named):
        require_harmless(text)
    return config


def config_to_repeat(config: Config, file: Path, typed: Collection[str], trust: bool) -> Config:
    """For a new run from another run's config.toml. The settings that the user has `typed` need no trust."""
    if "constraint" in typed:
        changes = changes_for_constraints(config)
        config = config.replace(**{name: value for name, value in changes.items() if name not in typed})
    code = [name for name in settings_with(Trait.CODE) if name in typed]
    keywords = [getattr(config, name) for name in settings_with(Trait.KEYWORDS) if name in typed]
    named = tuple(strings_in([code_references(config, code), keywords]))
    return with_code_found(config, StoredCode(file.resolve().parent, trust, named))
