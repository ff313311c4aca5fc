"""A model's or adapter's files, in a folder or on the Hugging Face Hub, seen without fetching the weights."""

import hashlib
import json
import logging
import os
import pickletools
import re
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import HfApi, hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, GatedRepoError, NotASafetensorsRepoError, SafetensorsParsingError

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import write_atomically
from vivid_exp.core.text import digest

log = logging.getLogger(__name__)
_HUB_ERRORS = (OSError, ValueError, EntryNotFoundError, httpx2.HTTPError)
_NOT_LOADED = (".", "README", "optimizer", "scheduler", "rng_state", "trainer_state", "training_args")
_LORA_WEIGHT = re.compile(r"(?:base_model\.model\.)?(.+)\.lora_(?:embedding_)?[AB](?:\.weight)?")
_VISION_PART = re.compile(r"vision|visual|projector|connector|merger|resampler|aligner|\b(mlp1|vpm|vit)\b")
_LONGEST_HEADER = 100_000_000  # This is the limit of the safetensors format.
_LOADED_SUFFIXES = (".safetensors", ".bin", ".json", ".jinja", ".model", ".txt", ".tiktoken", ".py")


@dataclass(frozen=True)
class Checkpoint:
    source: str  # The source is an id on the Hub, or an absolute path.
    folder: Path  # For a model on the Hub, this is the cached snapshot, which may lack the weights.
    commit: str | None
    fingerprint: str | None
    config: dict[str, Any]

    @classmethod
    def find(cls, name: str, revision: str | None, config_file: str, key: str, cache: Path | None) -> "Checkpoint":
        """Without a `cache` for the hashes of its files, a folder gets no fingerprint."""
        folder = Path(name).expanduser().resolve()
        if folder.is_dir():
            if not (folder / config_file).is_file():
                raise ConfigError(f"{key}: the folder {folder} has no {config_file}.")
            fingerprint = _fingerprint(folder, cache) if cache else None
            return cls(str(folder), folder, None, fingerprint, _json(folder / config_file))
        if name.startswith(("/", ".", "~")) or name.count("/") > 1:
            raise ConfigError(f"{key}: there is no folder {folder}.")
        try:  # When offline, hf_hub_download gives the cached revision.
            path = Path(hf_hub_download(name, config_file, revision=revision))
        except GatedRepoError as error:
            raise ConfigError(
                f"{name} is gated. Accept its terms at https://huggingface.co/{name}, then run `hf auth login`."
            ) from error
        except _HUB_ERRORS as error:
            raise ConfigError(
                f"{key}: {name} is not a folder, and the Hugging Face Hub did not give its {config_file} "
                f"({str(error.__cause__ or error).strip().splitlines()[0]}).\n"
                "Check the name and the network; a private or gated model needs `hf auth login`."
            ) from error
        return cls(name, path.parent, path.parent.name, None, _json(path))

    def fetch(self, filename: str) -> Path | None:
        path = self.folder / filename
        if self.commit and not path.is_file():
            try:
                hf_hub_download(self.source, filename, revision=self.commit)
            except EntryNotFoundError:
                return None
            except _HUB_ERRORS as error:
                raise ConfigError(f"Cannot download {filename} of {self.source}: {error}") from error
        return path if path.is_file() else None

    def read(self, filename: str) -> str | None:
        path = self.fetch(filename)
        return path.read_text(encoding="utf-8") if path else None

    def tokenizer_settings(self) -> dict[str, Any] | None:
        """The tokenizer's config, or None if the tokenizer is not in Hugging Face's format."""
        settings = self.read("tokenizer_config.json")
        if settings is None:
            return None
        return {**json.loads(self.read("special_tokens_map.json") or "{}"), **json.loads(settings)}

    def weight_names(self) -> set[str]:
        """The names as saved, or none where they cannot be told without a download of the weights."""
        for filename in ("model.safetensors", "pytorch_model.bin"):
            if (self.folder / filename).is_file():
                return weight_names_in(self.folder / filename)
            if index := self.fetch(f"{filename}.index.json"):
                return set(_json(index).get("weight_map", ()))
        if self.commit:
            with suppress(*_HUB_ERRORS, NotASafetensorsRepoError, SafetensorsParsingError):
                return set(HfApi().get_safetensors_metadata(self.source, revision=self.commit).weight_map)
        return set()

    @property
    def is_hybrid(self) -> bool:
        """Whether some layers keep a recurrent state, as Mamba's do, in place of an attention cache."""
        return bool(re.search("mamba|linear_attention|linear_attn", json.dumps(self.config), re.IGNORECASE))

    @property
    def saved_dtype(self) -> str:
        sections = (self.config, self.config.get("text_config") or {})
        named = (section.get(name) for section in sections for name in ("dtype", "torch_dtype"))
        return str(next(filter(None, named), "float32"))

    @property
    def has_vision(self) -> bool:
        """Whether the config names a vision part. Models that bring their own code have no common word for it."""
        names = [*self.config, str(self.config.get("model_type"))]
        return any(re.search("vision|visual|^(image|img|vit)_|molmo", name) for name in names)

    @cached_property
    def weight_bytes(self) -> int | None:
        """The size of the weights as saved, where it can be told."""
        sizes = {}
        if self.commit:
            with suppress(*_HUB_ERRORS):
                info = HfApi().model_info(self.source, revision=self.commit, files_metadata=True, timeout=20)
                if info.safetensors and "quantization_config" not in self.config:
                    return info.safetensors.total * bytes_per_number(self.saved_dtype)
                sizes = {file.rfilename: file.size or 0 for file in info.siblings or ()}
        sizes = sizes or {path.name: path.stat().st_size for path in self.folder.iterdir() if path.is_file()}
        for prefix, suffix in (("model", ".safetensors"), ("pytorch_model", ".bin")):
            if total := sum(n for name, n in sizes.items() if name.startswith(prefix) and name.endswith(suffix)):
                return total
        return None


def bytes_per_number(dtype: str) -> int:
    return 4 if dtype == "float32" else 2


def weight_names_in(path: Path) -> set[str]:
    """Read only the index of a weights file. For torch's format, other strings of that index come too."""
    try:
        if path.suffix == ".safetensors":
            with path.open("rb") as file:
                length = int.from_bytes(file.read(8), "little")
                return set(json.loads(file.read(min(length, _LONGEST_HEADER))))
        with zipfile.ZipFile(path) as archive:
            (index,) = (name for name in archive.namelist() if name.endswith("data.pkl"))
            return {value for _, value, _ in pickletools.genops(archive.read(index)) if isinstance(value, str)}
    except (OSError, ValueError, TypeError, zipfile.BadZipFile) as error:
        raise ConfigError(f"Cannot read the weights in {path}: {error}") from error


def _json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise ConfigError(f"Cannot read {path}: {error}") from error


def _fingerprint(folder: Path, cache: Path) -> str:
    """Hash the files' content, so that a moved copy keeps its replies and weights retrained in place do not."""
    files = [path for path in folder.iterdir() if path.is_file() and path.suffix in _LOADED_SUFFIXES]
    try:
        return digest({p.name: _file_hash(p, cache) for p in files if not p.name.startswith(_NOT_LOADED)})
    except OSError as error:
        raise ConfigError(f"Cannot read the model in {folder}: {error}") from error


def _file_hash(path: Path, cache: Path) -> str:
    stat = path.stat()
    stamp = digest([os.fspath(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])
    memo = cache / "file_hashes" / stamp
    if memo.is_file():
        return memo.read_text(encoding="ascii")
    slow = stat.st_size > 200_000_000
    if slow:
        log.info("Fingerprinting %s, once", path)
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    if slow:
        with suppress(OSError):
            write_atomically(memo, sha256.encode())
    return sha256


def adapted_layers(adapter: Checkpoint) -> set[str]:
    """The layers that an adapter changes, told from the names of its weights."""
    path = adapter.fetch("adapter_model.safetensors") or adapter.fetch("adapter_model.bin")
    if not path:
        raise ConfigError(f"The adapter {adapter.source} has no adapter_model.safetensors.")
    return {match[1] for name in weight_names_in(path) if (match := _LORA_WEIGHT.fullmatch(name))}


def is_for_vision(layer: str) -> bool:
    """Whether the layer belongs to the vision tower, or to its connection with the language model."""
    return bool(_VISION_PART.search(layer))
