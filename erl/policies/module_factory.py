"""How a torch module is made: by a built-in name, a reference to the user's code, or an object."""

import inspect
import json
import logging
import pickle
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import cloudpickle

from erl.errors import InputError
from erl.masking import is_secret
from erl.plugins.trust import StoredCode
from erl.plugins.user_code import (
    SOURCES,
    file_of,
    import_source,
    is_foreign,
    is_placeholder,
    load_object,
    located,
    reference_to,
)
from erl.settings import secrets
from erl.settings.secrets import remembered_secrets, revealed
from erl.settings.specs import Spec, choose, complete_options, parse_spec, with_switches

PLAIN, PER_PIXEL = "plain", "fcn"
BUILT_IN = {name: f"portfolio.modules.built_in:{name.title()}" for name in ("cnn", "gru", "lstm", PER_PIXEL)}
_log = logging.getLogger("erl")


@dataclass(frozen=True)
class ModuleFactory:
    """`options` is JSON. Only a built-in network has `hidden` layers."""

    target: Any
    name: str = field(compare=False)
    options: str = "{}"
    hidden: tuple[int, ...] = ()

    @classmethod
    def chosen(cls, choice: Any, hidden: tuple[int, ...], kind: str = "network") -> "ModuleFactory":
        """From a setting, which is a SPEC or a callable."""
        spec = parse_spec(choice) if isinstance(choice, str) else Spec(reference_to(choice))
        is_built_in = isinstance(choice, str) and ":" not in spec.name
        if is_built_in:
            choose(kind, spec.name, {PLAIN: ""} | BUILT_IN)
            if spec.name == PLAIN:
                raise InputError(f"The {kind} plain has no options. Set its layers with --hidden.")
        if is_built_in:
            target = resolve_name(BUILT_IN[spec.name])
            return cls(target, spec.name, json.dumps(complete_options(kind, spec, target, 3)), hidden)
        target = load_object(spec.name) if isinstance(choice, str) else choice
        if not callable(target) or (hasattr(target, "state_dict") and not isinstance(target, type)):
            raise InputError(
                f"The {kind} {spec.name} must be an nn.Module's class, or a function that makes one."
            )
        factory = cls(
            target, spec.name, json.dumps(with_switches(f"{kind} {spec.name}", target, spec.options))
        )
        given = {"action_size": 0} if factory.takes_actions and kind != "network" else {}
        complete_options(
            kind, Spec(spec.name, spec.options | given), target, 2, "see docs/guides/networks.md"
        )
        return factory

    @cached_property
    def takes_actions(self) -> bool:
        return "action_size" in _parameters(self.target)

    def __call__(self, space: Any, outputs: int, **arguments: Any) -> Any:
        hidden = [self.hidden] if self.hidden else []
        return self.target(space, outputs, *hidden, **json.loads(self.options), **arguments)

    def describe(self) -> dict[str, Any]:
        options = secrets.hidden("network", json.loads(self.options))
        return {"name": self.name, "options": options, "hidden": list(self.hidden)}

    def setting(self) -> Any:
        """The reverse of `chosen`."""
        return self.target if is_placeholder(self.name) else str(Spec(self.name, json.loads(self.options)))

    @cached_property
    def _packed(self) -> tuple[Any, bytes]:
        """The user's file goes as this process read it, since it may have been edited by now."""
        return SOURCES.get(getattr(self.target, "__module__", "")), cloudpickle.dumps(self.target)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (*self._packed, self.name, self.options, self.hidden)


_UNPICKLED_TARGETS: dict[bytes, Any] = {}


def _unpickled(source: tuple[Path, bytes] | None, target: bytes, *fields: Any) -> ModuleFactory:
    if target not in _UNPICKLED_TARGETS:  # one object per process, so that its modules are made once
        if source:
            import_source(*source)
        _UNPICKLED_TARGETS[target] = pickle.loads(target)
    return ModuleFactory(_UNPICKLED_TARGETS[target], *fields)


def _parameters(target: Any) -> Any:
    return inspect.signature(target).parameters


def recorded_factory(description: dict[str, Any], code: StoredCode, given: Any) -> ModuleFactory:
    """The factory that a stored policy or model describes, unless the user has `given` the code again."""
    name, options = description["name"], description["options"]
    if isinstance(given, str):
        name = (spec := parse_spec(given)).name
        options = options | {key: each for key, each in spec.options.items() if is_secret(key, each)}
    options = revealed("network", options, remembered_secrets(code.run))
    if callable(given):
        factory = ModuleFactory.chosen(given, ())
        return ModuleFactory(factory.target, factory.name, json.dumps(options))
    if not given and name not in BUILT_IN:
        code.check_keywords(options)
        name = _found(name, code)
    return ModuleFactory.chosen(str(Spec(name, options)), tuple(description["hidden"]))


def _found(name: str, code: StoredCode) -> str:
    """A stored name is called only if it is a module's class, or a function that its run has a copy of."""
    remedy = "Give it yourself, as in erl.load_policy(path, network=Net)."
    if is_placeholder(name):
        raise InputError(f"This policy's network was the Python object {name}. {remedy}")
    has_copy, name = code.has_copy(name), code.find(name, as_it_was=True)  # the weights belong to that code
    if (source := file_of(name)) and not located(source).is_file():
        raise InputError(f"This policy's network is in {source}, which is not there. {remedy}")
    if code.is_trusted:
        return name
    refusal = InputError(
        f"The policy file names {name!r}, which is not plainly a torch module, so it is not called. {remedy}"
    )
    if is_foreign(name, is_runs_own=has_copy):
        raise refusal
    _log.info("Importing %s.", name.rpartition(":")[0])
    found = load_object(name)
    is_runs_own = has_copy and inspect.isfunction(found) and found.__module__ in SOURCES
    if not (is_runs_own or (isinstance(found, type) and issubclass(found, resolve_name("torch.nn:Module")))):
        raise refusal
    return name
