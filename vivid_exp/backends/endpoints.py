"""Which address a hosted model is asked at, and which key may go there."""

import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from vivid_exp.errors import ConfigError
from vivid_exp.settings import ModelSettings
from vivid_exp.validation import validate_url

PROVIDERS = {
    "openai": ("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "gemini": ("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "anthropic": ("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
}


@dataclass(frozen=True)
class Endpoint:
    url: str
    api_key: str = field(default="", repr=False)
    key_variable: str | None = None
    provider: str | None = None


def find_endpoint(model: ModelSettings, key: str) -> Endpoint:
    urls = {provider: url for provider, (url, _) in PROVIDERS.items()}
    if model.provider == "openai" and (redirected := os.environ.get("OPENAI_BASE_URL")):
        validate_url(redirected, "OPENAI_BASE_URL", "Put the key in OPENAI_API_KEY.")
        urls["openai"] = redirected
    url = (model.base_url or urls[str(model.provider)]).rstrip("/")
    # A provider's key goes to that provider alone, unless the user names the key.
    owners = [provider for provider in urls if urlsplit(urls[provider])[:2] == urlsplit(url)[:2]]
    variable = model.api_key_env or (PROVIDERS[owners[0]][1] if owners else None)
    api_key = os.environ.get(variable, "").strip() if variable else ""
    if variable and not api_key:
        others = "choose another judge, or judge=none to judge later" if key != "model" else "choose another model"
        raise ConfigError(
            f"{variable} is not set, and the {key.split('.')[0]} {model.name} needs it.\n"
            f"Run `export {variable}=...`, or {others}."
        )
    if not (api_key.isascii() and api_key.isprintable()):
        raise ConfigError(f"{variable} holds characters that no key has. Copy the key again.")
    return Endpoint(url, api_key, variable, model.provider or next(iter(owners), None))
