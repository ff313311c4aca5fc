"""Keeping secrets out of everything that is written. docs/configuration.md says what counts as one."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any
from urllib.parse import urlsplit

from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.text import digest
from vivid_exp.core.users_code import Reference

Place = tuple[str | int, ...]  # These are the keys and indices that lead to a value.

SECRET_HEADER = re.compile(  # Portkey is a gateway, whose headers are not all keys.
    "auth|(?<!port)key|token|secret|password|cookie|credential|signature", re.IGNORECASE
)
_SECRET_NAME = re.compile(
    r"(^|[_-])((api|access|auth|private|secret|virtual|bearer)[_-]?(key|token)|secret|passw(or)?d|cookie|credentials?"
    r"|auth(orization)?)$|^(key|token)$",
    re.IGNORECASE,
)
_SECRET_VARIABLE = re.compile(r"(^|_)(\w*KEY|TOKEN|SECRET|PASS(W(OR)?D)?|COOKIE|CREDENTIALS?|AUTH)$", re.IGNORECASE)
_LIKE_A_KEY = re.compile(
    r"\b(sk-(?=[\w-]*\d)[\w-]{20,}|AIza[\w-]{30,}|(hf|gsk|ghp)_[A-Za-z0-9]{30,}|Bearer [\w.~+/-]{20,})"
)
VARIABLE = re.compile(r"\$\{\s*oc\.env:\s*['\"]?(\w+)")
# These settings are passed on unread, so any value in them that comes from the environment may be a secret.
_PASSED_ON = {"headers", "extra_body", "chat_template_kwargs", "processor_kwargs", "vllm_args", "vllm_command"}
_ADDRESSES = {"base_url", "same_as"}
_SHORTEST = 6  # Local servers are often given a dummy key such as `x`, which must not garble a message.
_REMEDY = "Put it in an environment variable, and write '${oc.env:NAME}' in its place."


class Secret(str):
    """A setting's value that holds a secret."""

    written: str  # This is the setting as the user wrote it, with the variable's name.
    parts: list[str]  # These are what no message may show.
    shown: str  # This stands for the value in results. It differs where the value does.


def _secret(value: str, written: str, is_address: bool) -> Secret:
    secret = Secret(value)
    secret.written = written
    if is_address:
        secret.parts = _secret_parts_of_url(value, written)
        secret.shown = value.rstrip("/")
        for part in secret.parts:
            secret.shown = secret.shown.replace(part, f"[secret {digest(part)[:6]}]")
    else:
        secret.parts = [value, *value.split()[1:]]  # A message may quote a token without its scheme, such as Bearer.
        secret.shown = f"{written} #{digest(value)[:6]}"
    return secret


def _secret_parts_of_url(url: str, written: str) -> list[str]:
    """The parts of a URL that come from a variable named like a secret, and its path's steps that are not words."""
    named = (os.environ.get(variable) for variable in VARIABLE.findall(written) if _SECRET_VARIABLE.search(variable))
    steps = (step for step in urlsplit(url).path.split("/") if not re.fullmatch(r"[a-z]{,11}|v\d\w{,7}", step))
    return [*filter(None, named), *steps]


def leaves(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Each value that is not a mapping or a list, at any depth, with its place."""
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from leaves(inner, (*place, key))
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            yield from leaves(inner, (*place, index))
    else:
        yield place, value


def dotted(place: Place) -> str:
    return ".".join(map(str, place))


def refuse_written_secrets(written: Mapping[str, Any]) -> None:
    """Hydra saves the settings as they were written, so a secret must come from the environment."""
    for place, value in leaves(written):
        if not isinstance(value, str) or not value:
            continue
        name = str(place[-1])
        is_literal = _has_written_part(value)
        if place == ("tracking", "uri") and re.search(r"//[^/@$]*:[^/@$]+@", value):
            raise ConfigError(f"tracking.uri holds a password, which would be saved with the run. {_REMEDY}")
        if "headers" in place[:3] and SECRET_HEADER.search(name) and is_literal:
            raise ConfigError(f"The header {name} holds a secret, which would be saved with the run. {_REMEDY}")
        is_passed_on = not _PASSED_ON.isdisjoint(place)
        if (is_passed_on and is_literal and _SECRET_NAME.search(name)) or _LIKE_A_KEY.search(value):
            remedy = "Give the name of the variable that holds it." if name == "api_key_env" else _REMEDY
            raise ConfigError(f"{dotted(place)} holds a secret, which would be saved with the run. {remedy}")
        variables = [variable for variable in VARIABLE.findall(value) if _SECRET_VARIABLE.search(variable)]
        if variables and not (is_passed_on or name in _ADDRESSES or place == ("tracking", "uri")):
            raise ConfigError(
                f"{dotted(place)} is saved with the results, and {variables[0]} is named like a secret. "
                "If it is none, give the variable another name."
            )


def _has_written_part(text: str) -> bool:
    """Whether the text may spell out a secret: alone, beside a variable, or as its default. `Bearer` does not count."""
    return "${" not in text or bool(re.search(r"(?=[\w-]*\d)[\w-]{8,}+(?!=)", VARIABLE.sub("", text)))


def mark_secrets(settings: Settings, written: Mapping[str, Any]) -> None:
    """Turns each value that may hold a secret from the environment into a Secret."""
    for place, text in leaves(written):
        is_address = place[-1] in _ADDRESSES
        if not (isinstance(text, str) and re.search(r"(?<!\\)\$\{", text)):
            continue
        if _PASSED_ON.isdisjoint(place) and not is_address:
            continue
        holder: Any = settings
        for step in place[:-1]:
            holder = _entries_of(holder)[step]
        value = _entries_of(holder)[place[-1]]
        if isinstance(value, dict | list):
            raise ConfigError(
                f"{dotted(place)} takes a whole list or mapping by ${{...}}. Give its entries one by one."
            )
        if not isinstance(value, str):
            continue
        secret = _secret(value, text, is_address)
        if secret.parts:
            _entries_of(holder)[place[-1]] = secret
    _refuse_copies(settings, written)


def _refuse_copies(settings: Settings, written: Mapping[str, Any]) -> None:
    """A setting such as `note=${model.headers.Authorization}` would carry a secret into the results."""
    values = dict(leaves(asdict(settings)))
    hidden = parts_to_hide(list(values.values()))
    for place, text in leaves(written):
        if isinstance(text, str) and "${" in text and not VARIABLE.search(text):
            copies = (value for inner, value in values.items() if inner[: len(place)] == place)
            if any(type(value) is str and redacted(value, hidden) != value for value in copies):
                raise ConfigError(f"{dotted(place)} is saved with the results, and refers to a secret. Drop that.")


def _entries_of(holder: Any) -> Any:
    return holder if isinstance(holder, dict | list) else vars(holder)


def _with_secrets_as(value: Any, attribute: str) -> Any:
    """Replace each Secret, at any depth, with its `shown` or its `written` form."""
    if isinstance(value, Mapping):
        return {key: _with_secrets_as(inner, attribute) for key, inner in value.items()}
    if isinstance(value, list):
        return [_with_secrets_as(inner, attribute) for inner in value]
    if isinstance(value, Reference):  # Results hold only the name of the user's object.
        return str.__str__(value)
    return getattr(value, attribute) if isinstance(value, Secret) else value


def shown(value: Any) -> Any:
    """A value, at any depth, as results and messages may show it."""
    return _with_secrets_as(value, "shown")


def as_written(settings: Settings) -> dict[str, Any]:
    """The settings as they may be saved. The tracking address is left out, since it may hold a password."""
    saved: dict[str, Any] = _with_secrets_as(asdict(settings), "written")
    del saved["tracking"]["uri"]
    return saved


def without_written_keys(value: Any, is_passed_on: bool = False) -> Any:
    """Saved results, without the keys that an earlier release may have written into them."""
    if isinstance(value, list):
        return [without_written_keys(inner, is_passed_on) for inner in value]
    if not isinstance(value, dict):
        return value
    cleaned = {}
    for name, inner in value.items():
        if is_passed_on and _SECRET_NAME.search(name) and isinstance(inner, str) and "${" not in inner:
            cleaned[name] = "[key]"
        else:
            cleaned[name] = without_written_keys(inner, is_passed_on or name in _PASSED_ON)
    return cleaned


def places_of_secrets(settings: Settings) -> list[Place]:
    return [place for place, value in leaves(asdict(settings)) if isinstance(value, Secret)]


def parts_to_hide(value: Any) -> list[str]:
    return [part for _, leaf in leaves(value) if isinstance(leaf, Secret) for part in leaf.parts]


def redacted(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, "[key]")
    return text


def split_keys(extra_body: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split a request's extra fields into the ordinary ones and the API keys, which cannot change a reply."""
    keys = {
        name: value for name, value in extra_body.items() if _SECRET_NAME.search(name) and isinstance(value, Secret)
    }
    return {name: value for name, value in extra_body.items() if name not in keys}, keys


def without_last_slash(url: str) -> str:
    return _secret(url.rstrip("/"), url.written, is_address=True) if isinstance(url, Secret) else url.rstrip("/")
