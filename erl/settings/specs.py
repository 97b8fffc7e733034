"""SPECs (`NAME[,key=value...]`)."""

import ast
import inspect
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from erl.errors import InputError, suggestion

SWITCHES = dict.fromkeys(["true", "yes", "y", "on", "1"], True)
SWITCHES |= dict.fromkeys(["false", "no", "n", "off", "0"], False)
_WORDS = SWITCHES | {"none": None, "null": None}
_IS_TEXT = re.compile(r"\b(str|Literal|Any)\b")
_IS_BOOL = re.compile(r"(^|'|\| |Optional\[|Union\[)bool\b")


@dataclass(frozen=True)
class Spec:
    name: str
    options: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return ",".join([self.name, *(f"{key}={json.dumps(value)}" for key, value in self.options.items())])


def parse_spec(text: str) -> Spec:
    # A comma ends a part only where `key=` follows, so paths and lists may hold commas.
    name, *parts = re.split(r",\s*(?=[\w-]+\s*=)", text.strip())
    if not name or ("," in name and ":" not in name.rsplit(",", 1)[1]):
        raise InputError(f"Cannot read {text!r}. Write NAME,key=value, as in tournament,size=5.")
    options: dict[str, Any] = {}
    for part in parts:
        key, value = (piece.strip() for piece in part.split("=", 1))
        key = key.replace("-", "_")
        if key in options:
            raise InputError(f"{text!r} gives {key} twice. Give it once.")
        options[key] = literal(value)
    return Spec(name.strip(), options)


def literal(text: str) -> Any:
    if text.lower() in ("true", "false") or text == "None":
        return _WORDS[text.lower()]
    readers: list[Callable[[str], Any]] = [json.loads, int, float]
    if text.startswith(("(", "[")):
        readers.append(ast.literal_eval)  # as Python writes a shape, or a list of names
    for read in readers:
        try:
            return read(text)
        except (ValueError, SyntaxError, TypeError):
            continue
        except (RecursionError, MemoryError):
            raise InputError(f"The value {text[:20]}... is nested too deeply. Give a plain one.") from None
    return text


def choose(kind: str, name: str, table: Mapping[str, Any]) -> Any:
    if name not in table:
        raise InputError(
            f"There is no {kind} called {name!r}.{suggestion(name, table)} Choose from: {', '.join(table)}."
        )
    return table[name]


def complete_options(
    kind: str,
    spec: Spec,
    function: Callable[..., Any],
    given: int,
    usage: str = "see docs/reference/operators.md",
) -> dict[str, Any]:
    """The spec's options with the defaults filled in. The engine passes the first `given` arguments.

    `usage` tells the user which those are, if `function` cannot take them.
    """
    parameters = list(inspect.signature(function).parameters.values())
    try:
        inspect.signature(function).bind_partial(*[None] * given)
    except TypeError:
        raise InputError(f"The {kind} {spec.name} must take {given} positional arguments; {usage}.") from None
    named = [each for each in parameters[given:] if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    defaults = {each.name: each.default for each in named if each.name != "context"}
    open_ended = any(each.kind is each.VAR_KEYWORD for each in parameters)
    typed = with_switches(f"{kind} {spec.name}", function, spec.options)
    for key, value in typed.items():
        if key not in defaults and not open_ended:
            known = f"Its options: {', '.join(defaults)}." if defaults else "It has no options."
            raise InputError(
                f"The {kind} {spec.name} has no option {key!r}.{suggestion(key, defaults)} {known}"
            )
        if type(defaults.get(key)) in (int, float) and type(value) not in (int, float):
            raise InputError(f"The option {key} of the {kind} {spec.name} must be a number, not {value!r}.")
    options = defaults | typed
    for key, value in options.items():
        if value is inspect.Parameter.empty:
            raise InputError(
                f"The {kind} {spec.name} needs a value for {key}: write {spec.name},{key}=VALUE."
            )
    return options


class FalseWord(str):
    """Text such as "no", for a parameter that may be a switch or may take text. It serves as either."""

    def __bool__(self) -> bool:
        return False


def with_switches(owner: str, function: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The options, with text such as "no" or "9.81" read as the bool or number that `function` takes."""
    texts = {key: value for key, value in options.items() if isinstance(value, str)}
    parameters = _parameters(function) if texts else {}
    read: dict[str, Any] = {
        key: FalseWord(text)
        for key, text in texts.items()
        if text.lower() in ("no", "off", "false") and _has_unknown_type(parameters.get(key))
    }
    for key in texts.keys() & parameters.keys():
        annotation, word = str(parameters[key].annotation), texts[key].strip(" '\"").lower()
        if type(parameters[key].default) in (int, float) and not _IS_TEXT.search(annotation):
            read |= {key: number} if type(number := literal(word)) in (int, float) else {}
        if type(parameters[key].default) is not bool and not _IS_BOOL.search(annotation):
            continue
        if word in _WORDS and repr(texts[key]) not in annotation:
            read[key] = _WORDS[word]
        elif not _IS_TEXT.search(annotation) and not _mentions(function, texts[key]):
            raise InputError(
                f"The option {key} of the {owner} is a switch, so it cannot be {texts[key]!r}. Give true or "
                "false. If it takes text too, annotate it as bool | str."
            )
    return options | read if read else options


def _has_unknown_type(parameter: inspect.Parameter | None) -> bool:
    if parameter is None:  # it goes into **kwargs
        return True
    has_default = parameter.default is not None and parameter.default is not parameter.empty
    return parameter.annotation is parameter.empty and not has_default


def _mentions(function: Any, text: str) -> bool:
    """Code such as `if greedy == "auto"` expects that text, though its default is a bool."""
    try:
        return re.search(f"[\"']{re.escape(text)}[\"']", inspect.getsource(function)) is not None
    except (OSError, TypeError):
        return False


def _parameters(function: Any) -> dict[str, inspect.Parameter]:
    """A class that takes **kwargs hands them to its base classes."""
    found: dict[str, inspect.Parameter] = {}
    for each in function.__mro__ if isinstance(function, type) else [function]:
        try:
            own = inspect.signature(each).parameters
        except (TypeError, ValueError):
            break
        found = {**own, **found}
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in own.values()):
            break
    return found
