"""Finding a model's files and naming their version, without importing torch."""

import json
import os
import re
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from ._cache import Cache, digest, hash_large_file

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_READ_BY_TRANSFORMERS = (
    *("*.json", "*.txt", "*.model", "*.codes", "*.spm"),
    *("*.safetensors", "*model*.bin"),
)
_VOCABULARIES = (
    *("vocab.txt", "vocab.json", "merges.txt", "added_tokens.json", "spm.model"),
    *("spiece.model", "sentencepiece.bpe.model", "tokenizer.model"),
)


def require(module: str) -> Any:
    """Import a package of the extra, or say how to get it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"Pretrained features need the package {module} ({error}). Install it "
            'with: pip install "skbayes-al[embedding]"'
        ) from error


@dataclass(frozen=True)
class Source:
    """A folder that holds a whole model. Equal versions give equal features."""

    version: bytes
    folder: Path = field(compare=False)
    name: str = field(compare=False)

    def settings(self, file: str) -> Any:
        """Read one of the model's JSON files; one that is absent says nothing."""
        return _read_json(self.folder / file)


def _read_json(path: Path) -> Any:
    if not path.is_file():
        return {}
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(
            f"The model's file {path} is damaged ({error}). Save or download the "
            "model again."
        ) from error


def pooling_file(folder: Path) -> str | None:
    """Name the file in which sentence-transformers describes the model's pooling."""
    for module in _read_json(folder / "modules.json"):
        if module["type"].endswith(".Pooling"):
            return f"{module['path']}/config.json"
    return None


def find_model(model: Any, kind: str, store: Cache) -> Source:
    """Locate an "image" or "text" model, downloading only what is not here yet."""
    if not isinstance(model, str | os.PathLike) or not os.fspath(model):
        raise ValueError(
            "model must be a name on the Hugging Face Hub or a folder written by "
            f"save_pretrained; got {model!r:.80}."
        )
    folder = Path(model).expanduser()
    if folder.is_dir():
        return _in_folder(folder, store)
    if not isinstance(model, str) or not _HUB_NAME.fullmatch(model) or folder.exists():
        raise FileNotFoundError(
            f"There is no folder {model}. model must be a folder written by "
            "save_pretrained, or a name on the Hugging Face Hub such as 'owner/name'."
        )
    return _on_hub(model, kind)


def _in_folder(folder: Path, store: Cache) -> Source:
    if not (folder / "config.json").is_file():
        raise FileNotFoundError(
            f"The folder {folder} holds no config.json. Pass a folder written by "
            "save_pretrained."
        )
    files = {p.name for pattern in _READ_BY_TRANSFORMERS for p in folder.glob(pattern)}
    files.add(pooling_file(folder) or "config.json")
    hashes = [
        (file, hash_large_file(folder / file, store))
        for file in sorted(files)
        if (folder / file).is_file() and not file.startswith(".")
    ]
    return Source(digest("folder", *hashes), folder.absolute(), str(folder))


@cache
def _on_hub(name: str, kind: str) -> Source:
    """Keep to the revision already here, so features hold still during a project."""
    config = _fetch(name, "config.json", None)
    if config is None:
        raise OSError(f"{name!r} has no config.json, so transformers cannot load it.")
    folder = config.parent
    commit = folder.name

    def fetch(file: str) -> Path | None:
        return _fetch(name, file, commit)

    if kind == "image":
        if not fetch("preprocessor_config.json"):
            fetch("processor_config.json")
    else:
        if fetch("modules.json"):
            fetch("sentence_bert_config.json")
            fetch(pooling_file(folder) or "config.json")
        fetch("tokenizer_config.json")
        fetch("special_tokens_map.json")
        if not fetch("tokenizer.json"):
            for file in _VOCABULARIES:
                fetch(file)
    for weights in _WEIGHTS:
        if fetch(weights):
            break
        if index := fetch(f"{weights}.index.json"):
            for shard in sorted(set(_read_json(index)["weight_map"].values())):
                fetch(shard)
            break
    return Source(digest("hub", name, commit), folder, name)


def _fetch(name: str, file: str, commit: str | None) -> Path | None:
    """Return a file of a model on the hub, or None if the model has no such file."""
    hub, errors = require("huggingface_hub"), require("huggingface_hub.errors")
    try:
        known = hub.try_to_load_from_cache(name, file, revision=commit)
        if known is None:
            known = hub.hf_hub_download(name, file, revision=commit)
    except Exception as error:  # the kinds depend on the hub's HTTP library
        unreached = isinstance(error, errors.LocalEntryNotFoundError)
        if isinstance(error, errors.EntryNotFoundError) and not unreached:
            return None
        cause = str(error).strip().partition("\n")[0]
        raise OSError(
            f"Could not download the model {name!r} from the Hugging Face Hub, and no "
            "folder has that name. Check the spelling, the connection and, for a "
            "private model, HF_TOKEN. Or fetch it elsewhere with `hf download "
            f"{name} --local-dir FOLDER` and pass that folder as model. The cause, "
            f"at {file}: {cause}"
        ) from error
    return Path(known) if isinstance(known, str) else None
