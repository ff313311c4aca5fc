"""What a checkpoint's files say of its tokenizer. vLLM may live in another environment, so nothing is loaded."""

import json
from functools import cached_property
from typing import Any

from vivid_exp.core.errors import ConfigError
from vivid_exp.models.local.checkpoints import Checkpoint
from vivid_exp.models.local.prompts import special_token


class TokenizerFiles:
    """Each file is fetched when it is first needed."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint

    @cached_property
    def settings(self) -> dict[str, Any] | None:
        """None if the tokenizer is not in Hugging Face's format."""
        return self._checkpoint.tokenizer_settings()

    @property
    def bos(self) -> str | None:
        return special_token(self.settings or {}, "bos")

    @property
    def eos(self) -> str | None:
        return special_token(self.settings or {}, "eos")

    @cached_property
    def added_bos(self) -> str | None:
        """The BOS token, if the tokenizer starts each text with it."""
        settings = self.settings
        if not self.bos or not settings:
            return None
        if str(settings.get("tokenizer_class")).startswith("CodeLlama"):  # This class adds it, whatever the files say.
            return self.bos
        if self._definition:  # transformers ignores `add_bos_token` where there is a tokenizer.json.
            return self.bos if _starts_with(self.bos, self._definition.get("post_processor") or {}) else None
        # A tokenizer that brings its own code may add one without saying so.
        return self.bos if settings.get("add_bos_token", "auto_map" in settings) else None

    @cached_property
    def chat_template(self) -> str | None:
        template = self._checkpoint.read("chat_template.jinja") or (self.settings or {}).get("chat_template")
        if isinstance(template, list):
            template = {entry["name"]: entry["template"] for entry in template}.get("default")
        return template or self.processor_template

    @cached_property
    def processor_template(self) -> str | None:
        template: str | None = self._json("chat_template.json").get("chat_template")
        return template

    @cached_property
    def special_tokens(self) -> frozenset[str]:
        settings = self.settings or {}
        added = [*self._definition.get("added_tokens", ()), *settings.get("added_tokens_decoder", {}).values()]
        named = [value for key, value in settings.items() if key.endswith("_token")]
        for key in ("additional_special_tokens", "extra_special_tokens"):
            listed = settings.get(key) or ()
            named += listed.values() if isinstance(listed, dict) else listed
        tokens = [*named, *(token for token in added if token.get("special"))]
        names = (token.get("content") if isinstance(token, dict) else token for token in tokens)
        return frozenset(name for name in names if isinstance(name, str) and name)

    @cached_property
    def _definition(self) -> dict[str, Any]:
        """tokenizer.json without its vocabulary, which is large."""
        return {key: value for key, value in self._json("tokenizer.json").items() if key != "model"}

    def _json(self, filename: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self._checkpoint.read(filename) or "{}"))
        except (ValueError, TypeError) as error:
            raise ConfigError(f"Cannot read {filename} of {self._checkpoint.source}: {error}") from error


def _starts_with(token: str, post_processor: dict[str, Any]) -> bool:
    if post_processor.get("type") == "Sequence":
        return any(_starts_with(token, step) for step in post_processor["processors"])
    if parts := post_processor.get("single"):
        return bool(parts[0].get("SpecialToken", {}).get("id") == token)
    return token in post_processor.get("cls", ())
