"""Which keywords are secrets, and how secrets and paths are kept out of text that is shown or shared."""

import contextlib
import logging
import re
from collections.abc import Iterator
from typing import Any

MASK = "***"
# These patterns are for a name's words, in the singular and joined by underscores.
_PASSWORD = re.compile(r"(password|passwd|passphrase)(_|$)|(^|_)pwd(_|$)")
_SECRET = re.compile(r"secret(_|$)|(^|_)(credential|cred|authorization|auth|bearer|cookie|jwt)(_|$)")
# A key or a token may also be a dict's or a language model's, unless its name has one of these words.
_KINDS_OF_KEY = (
    "access|account|admin|api|app|auth|client|encryption|licen[cs]e|master|private|refresh|secret|service|"
    "session|signing|ssh|subscription|oauth|bot|login|server|cloud|"
    "anthropic|aws|azure|gcp|github|gitlab|google|hf|huggingface|openai|slack|wandb"
)
_SURE_KEY = re.compile(rf"^token$|(^|_)({_KINDS_OF_KEY})_?(key|token)(_|$)")
# With one of these as its last word, a keyword says where a secret is, and does not hold it.
_ABOUT = {"file", "path", "dir", "folder", "env", "var", "variable", "name", "type", "mode", "method", "url"}
_ORDINARY_WORD = re.compile(r"[A-Za-z]?[a-z]{0,15}([_./-][a-z]{1,15}){0,3}_?\d{0,2}|[<\[].*[>\]]|\W*")
_ISSUED_KEY = re.compile(r"^(sk[_-]|hf_|gh[a-z]_|glpat-|xox[a-z]-)|secret|password")
# A long user name with no password is a token.
_URL_PASSWORD = re.compile(r"\w://(?:[^/\s:@]*:|(?=[^/\s:@]{16,}@))([^/\s]+)@")
_QUERY = re.compile(r"[?&;](\w+)=([^&;]+)")
_FLAG = re.compile(r"(?<!\S)--([\w-]+) +([^\s-]\S*)")
_BEARER = re.compile(r"\bBearer +(\S{8,})$")
_ASSIGNMENT = re.compile(
    r"""(?<![\w-])([\w-]+)(\\?["'”]?\s*[=:]\s*\\?["'“]?)([^\s,&"'”\\{}\[\]()]+)(?![^\s,&"']*:\s)"""
)
_FOLDERS = re.compile(r"""(?<![\w.:/\\<>~)\]-])(?:~?/|[A-Za-z]:[\\/]|\\\\)(?:[^\\/"',=\n]+[\\/]+)+""")
_SHORTEST = 6  # masking a shorter secret wherever it occurs would garble messages
_seen: set[str] = set()
# By the names of their environment variables, the secrets of the latest configs. The last is the newest.
IN_USE: dict[str, Any] = {}


def is_secret(name: object, value: Any) -> bool:
    """Whether a keyword is named like a key, a token or a password, or its value is text that holds one."""
    return _is_named_secret(name, value) or (type(value) is str and bool(_secrets_inside(value)))


def _secrets_inside(text: str) -> list[str]:
    """Those in a URL, a connection string, a command line, a header or JSON text."""
    named = [*_QUERY.findall(text), *_FLAG.findall(text)]
    named += [(found[1], found[3]) for found in _ASSIGNMENT.finditer(text) if not _is_prose(found)]
    secrets = [value for name, value in named if _is_named_secret(name, value)]
    return secrets + _URL_PASSWORD.findall(text) + _BEARER.findall(text)


def _is_named_secret(name: object, value: Any) -> bool:
    if type(value) not in (str, int) or re.fullmatch(r"|<\w+>", text := str(value)):
        return False
    words = [word if word.endswith("ss") else word.removesuffix("s") for word in _words(name)]
    if not words or words[-1] in _ABOUT:
        return False
    if _PASSWORD.search(joined := "_".join(words)):
        return True
    if type(value) is int and len(text) < _SHORTEST:
        return False
    if _SURE_KEY.search(joined) or _SECRET.search(joined):
        return True
    if type(value) is not str:
        return False
    if words[-1] in ("pass", "pw"):
        return len(text) >= _SHORTEST
    is_ordinary = _ORDINARY_WORD.fullmatch(text) and not _ISSUED_KEY.search(text)
    return words[-1].endswith(("key", "token")) and not is_ordinary


def _words(name: object) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", str(name))]


def mask_from_now_on(secret: object) -> None:
    if is_distinctive(text := str(secret)):
        _seen.update([text, repr(text)[1:-1], *_secrets_inside(text)])


def masked(text: str) -> str:
    """`text` without the secrets that this process was given, nor what reads like `api_key=...`."""
    for secret in sorted(_seen, key=len, reverse=True):
        text = text.replace(secret, MASK) if is_distinctive(secret) else text
    text = _URL_PASSWORD.sub(lambda found: found[0].replace(f"{found[1]}@", f"{MASK}@"), text)
    return _ASSIGNMENT.sub(_masked_assignment, text)


def _masked_assignment(found: re.Match[str]) -> str:
    name, sign, value = found.groups()
    return name + sign + (MASK if not _is_prose(found) and is_secret(name, value.rstrip(".")) else value)


def _is_prose(assignment: re.Match[str]) -> bool:
    return assignment[2].strip() == ":" or assignment[3] in ("$", "...", "VALUE")


def is_distinctive(secret: object) -> bool:
    """Whether it is long enough that other text does not hold it by chance."""
    return len(str(secret)) >= _SHORTEST


def without_quoted_secrets(source: bytes) -> bytes:
    """A file's contents, with each secret of this process masked where it is a string or a SPEC's option."""
    for secret in filter(is_distinctive, sorted(_seen, key=len, reverse=True)):
        literal = rb"""(?<=["'=])%s(?=["',])""" % re.escape(secret.encode(errors="replace"))
        source = re.sub(literal, MASK.encode(), source)
    return source


def is_same_but_for_secrets(copy: bytes, source: bytes) -> bool:
    """Whether `without_quoted_secrets` could have made `copy` from `source`."""
    if copy == source or MASK.encode() not in copy:
        return copy == source
    parts = re.split(rb"""(?<=["'=])%s(?=["',])""" % re.escape(MASK.encode()), copy)
    return bool(re.fullmatch(rb"[^\n]+?".join(map(re.escape, parts)), source))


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
