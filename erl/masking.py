"""Which keywords are secrets, and how secrets and paths are kept out of text that is shown or shared."""

import contextlib
import logging
import re
from collections.abc import Iterator
from typing import Any

MASK = "***"
_PASSWORDS = {"password", "passwd", "pwd", "passphrase"}
_SECRETS = _PASSWORDS | {"secret", "credential", "authorization", "auth", "bearer", "cookie"}
# A key or a token may also be a dict's or a language model's, unless its name has one of these words.
_KINDS_OF_KEY = (
    "access|account|admin|api|app|auth|client|encryption|licen[cs]e|master|private|refresh|secret|service|"
    "session|signing|ssh|subscription"
)
_SURE_KEY = re.compile(rf"^token$|(^|_)({_KINDS_OF_KEY})_?(key|token)(_|$)")
# With one of these as its last word, a keyword says where a secret is, and does not hold it.
_ABOUT = {"file", "path", "dir", "folder", "env", "var", "variable", "name", "type", "mode", "method", "url"}
_ORDINARY_WORD = re.compile(r"[A-Za-z]?[a-z]{0,15}([_./-][a-z]{1,15}){0,3}_?\d{0,2}|[<\[].*[>\]]|\W*")
_URL_PASSWORD = re.compile(r"\w://[^/\s:@]*:([^/\s]+)@")
_ASSIGNMENT = re.compile(
    r"""([\w-]+)(\\?["'”]?\s*[=:]\s*\\?["'“]?)([^\s,&"'”\\{}\[\]()]+)(?![^\s,&"']*:\s)"""
)
_FOLDERS = re.compile(r"""(?<![\w.:/\\<>~)\]-])(?:~?/|[A-Za-z]:[\\/]|\\\\)(?:[^\\/"',=\n]+[\\/]+)+""")
_SHORTEST = 6  # masking a shorter secret wherever it occurs would garble messages
_seen: set[str] = set()


def is_secret(name: object, value: Any) -> bool:
    """Whether a keyword is named like a key, a token or a password, or its value is a URL that holds one."""
    if type(value) not in (str, int) or re.fullmatch(r"|<\w+>", text := str(value)):
        return False
    if _URL_PASSWORD.search(text) or any(
        is_secret(*each) for each in re.findall(r"[?&;](\w+)=([^&;]+)", text)
    ):
        return True
    words = [word.removesuffix("s") if word != "access" else word for word in _words(name)]
    if not words or words[-1] in _ABOUT:
        return False
    if type(value) is int and len(text) < _SHORTEST:
        return not _PASSWORDS.isdisjoint(words)
    if _SURE_KEY.search("_".join(words)) or not _SECRETS.isdisjoint(words):
        return True
    return words[-1] in ("key", "token") and type(value) is str and not _ORDINARY_WORD.fullmatch(text)


def _words(name: object) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", str(name))]


def mask_from_now_on(secret: object) -> None:
    if len(text := str(secret)) >= _SHORTEST:
        _seen.update([text, repr(text)[1:-1], *_URL_PASSWORD.findall(text)])


def masked(text: str) -> str:
    """`text` without the secrets that this process was given, nor what reads like `api_key=...`."""
    for secret in sorted(_seen, key=len, reverse=True):
        text = text.replace(secret, MASK) if len(secret) >= _SHORTEST else text
    text = _URL_PASSWORD.sub(lambda found: found[0].replace(f"{found[1]}@", f"{MASK}@"), text)
    return _ASSIGNMENT.sub(_masked_assignment, text)


def _masked_assignment(found: re.Match[str]) -> str:
    name, sign, value = found.groups()
    is_prose = sign.strip() == ":" or value in ("$", "...", "VALUE")
    return name + sign + (MASK if is_secret(name, value.rstrip(".")) and not is_prose else value)


def shareable(value: Any) -> Any:
    """Text, or a JSON tree of it, with no secret, and with each absolute path cut to its last name."""
    if isinstance(value, dict):
        return {shareable(key): shareable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [shareable(each) for each in value]
    return _FOLDERS.sub("", masked(value)) if isinstance(value, str) else value


@contextlib.contextmanager
def masking_errors() -> Iterator[None]:
    """Libraries quote their arguments in errors, and Python prints every error of a chain."""
    try:
        yield
    except Exception as raised:
        error: BaseException | None = raised
        while error is not None and _seen:
            error.args = tuple(masked(each) if isinstance(each, str) else each for each in error.args)
            error = error.__cause__ or error.__context__
        raise


def _mask_record(record: logging.LogRecord) -> bool:
    if _seen:
        record.msg, record.args = masked(record.getMessage()), ()
    return True


logging.getLogger("erl").addFilter(_mask_record)
