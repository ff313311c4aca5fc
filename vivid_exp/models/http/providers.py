"""Each provider's habits, the address that a hosted model is asked at, and the key that may go there."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from vivid_exp.config.secrets import SECRET_HEADER, shown, without_last_slash
from vivid_exp.config.settings import ModelSettings
from vivid_exp.config.validation import validate_url
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.requests import FIRST_TOKEN_ROOM
from vivid_exp.core.text import digest


@dataclass(frozen=True)
class Provider:
    """The defaults describe an unknown OpenAI-compatible server."""

    name: str | None = None
    url: str = ""
    key_variable: str = ""
    key_prefix: str | None = None  # This is set only if the prefix tells the provider's keys from all others.
    model_names: str = "(?!)"  # This regular expression matches the start of the provider's model names.
    ignores_temperature: str = "(?!)"  # This matches the models that are reported to ignore a temperature.
    price_list: str | None = None  # This is the provider's name in genai-prices.
    honours_schemas: bool = True
    length_field: str = "max_tokens"
    first_token_limit: int = 1  # This token limit is sent when only the first token is read.


UNKNOWN_PROVIDER = Provider()
PROVIDERS = {
    "openai": Provider(
        name="openai",
        url="https://api.openai.com/v1",
        key_variable="OPENAI_API_KEY",
        model_names=r"(ft:)?((chat)?gpt-(?!oss)|o\d\b)",
        price_list="openai",
        length_field="max_completion_tokens",
        first_token_limit=FIRST_TOKEN_ROOM,
    ),
    "gemini": Provider(
        name="gemini",
        url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_variable="GEMINI_API_KEY",
        key_prefix="AIza",
        model_names="gemini-",
        ignores_temperature=r"gemini-(3\.([6-9]|\d\d)|[4-9])",
        price_list="google",
    ),
    "anthropic": Provider(
        name="anthropic",
        url="https://api.anthropic.com/v1",
        key_variable="ANTHROPIC_API_KEY",
        key_prefix="sk-ant-",
        model_names="claude-",
        price_list="anthropic",
        honours_schemas=False,
    ),
}
# These headers say who is calling, or label a request for a log. Any other might choose the model that answers.
_NEUTRAL_HEADER = re.compile(
    r"user-agent|referer|^(x-(openrouter-)?title|accept.*|baggage)$|trace"
    r"|organi[sz]ation|project|workspace|team|cost-cent|(request|correlation|session|user|client|run)-?id"
    r"|^helicone-(property|user|session)|^x-stainless-"
)


@dataclass(frozen=True)
class Endpoint:
    url: str
    api_key: str = field(default="", repr=False)
    key_variable: str | None = None
    provider: Provider = UNKNOWN_PROVIDER
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)  # The headers' names are in lower case.

    def routing_headers(self, neutral: list[str]) -> dict[str, str]:
        """The headers that may change a reply. Their values are hashed, because one may still be private."""
        ignored = {name.lower() for name in neutral}
        return {
            name: digest(value)[:16]
            for name, value in self.headers.items()
            if not (name in ignored or SECRET_HEADER.search(name) or _NEUTRAL_HEADER.search(name))
        }

    def secret_headers(self, neutral: list[str]) -> dict[str, str]:
        ignored = {name.lower() for name in neutral}
        return {
            name: value for name, value in self.headers.items() if SECRET_HEADER.search(name) and name not in ignored
        }

    @property
    def shown_url(self) -> str:
        return str(shown(self.url))

    @property
    def is_official(self) -> bool:
        return bool(self.provider.url) and urlsplit(self.url)[:2] == urlsplit(self.provider.url)[:2]

    def serves_providers_model(self, name: str) -> bool:
        """Whether the provider answers, directly or through a gateway."""
        return self.is_official or bool(re.match(self.provider.model_names, name))


_given_keys: ContextVar[Mapping[str, str] | None] = ContextVar("given_keys", default=None)


@contextmanager
def using_keys(keys: Mapping[str, str]) -> Iterator[None]:
    """Inside the block, these keys stand in for their variables. So a key becomes no setting, and is never saved."""
    token = _given_keys.set(keys)
    try:
        yield
    finally:
        _given_keys.reset(token)


def find_endpoint(model: ModelSettings, key: str) -> Endpoint:
    urls = {name: provider.url for name, provider in PROVIDERS.items()}
    if model.provider == "openai" and (redirected := os.environ.get("OPENAI_BASE_URL")):
        validate_url(redirected, "OPENAI_BASE_URL", "Put the key in OPENAI_API_KEY.")
        urls["openai"] = redirected
    url = without_last_slash(model.base_url or urls[str(model.provider)])
    # A provider's key goes to that provider alone, unless the user names the key.
    owner = next((PROVIDERS[name] for name in urls if urlsplit(urls[name])[:2] == urlsplit(url)[:2]), None)
    variable = model.api_key_env or (owner.key_variable if owner else None)
    keys = {**os.environ, **(_given_keys.get() or {})}
    api_key = keys.get(variable, "").strip() if variable else ""
    if variable and not api_key:
        others = "choose another judge, or judge=none to judge later" if key != "model" else "choose another model"
        raise ConfigError(
            f"{variable} is not set, and the {key.split('.')[0]} {model.name} needs it.\n"
            f"Run `export {variable}=...`, or {others}."
        )
    if not (api_key.isascii() and api_key.isprintable()):
        raise ConfigError(f"{variable} holds characters that no key has. Copy the key again.")
    provider = PROVIDERS[model.provider] if model.provider else owner or UNKNOWN_PROVIDER
    with_openai_key = (provider.name, variable) == ("openai", "OPENAI_API_KEY")
    headers = headers_from_openai_variables() if with_openai_key else {}
    headers.update(model.headers)
    headers = {name.lower(): value.strip() for name, value in headers.items()}  # A secret's file ends with a newline.
    for name, value in headers.items():
        if not ((name + value).isascii() and (name + value).isprintable()):
            raise ConfigError(f"The header {name} holds characters that no header can have. Copy its value again.")
    return Endpoint(url, api_key, variable, provider, headers)


def headers_from_openai_variables() -> dict[str, str]:
    """The SDK would send these to any host, so they are read here and go only where OpenAI's key does."""
    lines = (line.partition(":") for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines())
    found = {
        "OpenAI-Organization": os.getenv("OPENAI_ORG_ID", ""),
        "OpenAI-Project": os.getenv("OPENAI_PROJECT_ID", ""),
        **{name.strip(): value.strip() for name, _, value in lines},
    }
    return {name: value for name, value in found.items() if name and value}
