"""Finding a model's files and naming their version, without importing torch."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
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
_FOUND: dict[tuple[str, str], "Source"] = {}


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
    if (model, kind) not in _FOUND:
        _FOUND[model, kind] = _on_hub(model, kind, store)
    return _FOUND[model, kind]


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


def _on_hub(name: str, kind: str, store: Cache) -> Source:
    """Keep to the revision already here, so features hold still during a project."""
    config = _fetch(name, "config.json", None)
    assert config is not None
    folder, commit = config.parent, config.parent.name
    # Some mirrors' answer that a file is absent is not kept by huggingface_hub.
    key = digest("absent", name, commit, kind)
    known = dict(store.read([key])).get(key, b"").decode().splitlines()
    absent = []

    def fetch(file: str) -> bool:
        ask = file not in known or (folder / file).exists()
        if ask and _fetch(name, file, commit):
            return True
        absent.append(file)
        return False

    if not _fetch_weights(fetch, folder):
        raise OSError(f"The model {name!r} has no weights that transformers can load.")
    if kind == "text":
        _fetch_text_settings(fetch, folder)
    elif not fetch("preprocessor_config.json"):
        fetch("processor_config.json")
    if absent != known:
        store.write({key: "\n".join(absent).encode()})
    return Source(digest("hub", name, commit, *absent), folder, name)


def _fetch_weights(fetch: Callable[[str], bool], folder: Path) -> bool:
    for weights in _WEIGHTS:
        if fetch(weights):
            return True
        if fetch(index := f"{weights}.index.json"):
            shards = set(_read_json(folder / index)["weight_map"].values())
            return all(map(fetch, sorted(shards)))
    return False


def _fetch_text_settings(fetch: Callable[[str], bool], folder: Path) -> None:
    if fetch("modules.json"):
        fetch("sentence_bert_config.json")
        fetch(pooling_file(folder) or "config.json")
    fetch("tokenizer_config.json")
    fetch("special_tokens_map.json")
    if not fetch("tokenizer.json"):
        for file in _VOCABULARIES:
            fetch(file)


def _fetch(name: str, file: str, commit: str | None) -> Path | None:
    """Return a model's file, or None if the given commit has no such file."""
    hub = require("huggingface_hub")
    try:
        known = hub.try_to_load_from_cache(name, file, revision=commit)
        if known is None or (commit is None and not isinstance(known, str)):
            known = hub.hf_hub_download(name, file, revision=commit)
    except Exception as error:  # the kinds depend on the hub's HTTP library
        # The last error only says that the file is not on this machine either.
        unreached = isinstance(error, FileNotFoundError)
        cause = (error.__cause__ if unreached else None) or error
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if status == 404 and commit is not None:
            return None
        detail = str(cause).strip().partition("\n")[0]
        raise OSError(
            f"Could not download the model {name!r} from the Hugging Face Hub, and no "
            "folder has that name. Check the spelling, the connection and, for a "
            "private model, HF_TOKEN. Or fetch it elsewhere with `hf download "
            f"{name} --local-dir FOLDER` and pass that folder as model. The cause, "
            f"at {file}: {f'the server answered {status}.' if status else detail}"
        ) from error
    return Path(known) if isinstance(known, str) else None
