"""Finding a model's files and hashing their version, without importing torch."""

import json
import os
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from typing import Any

from ._cache import Cache, digest, hash_large_file

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_WEIGHTS = (
    *("model.safetensors", "model.safetensors.index.json"),
    *("pytorch_model.bin", "pytorch_model.bin.index.json"),
)
_SETTINGS = {
    "image": ("config.json", "preprocessor_config.json"),
    "text": ("config.json", "modules.json", "tokenizer.json"),
}
_READ_BY_TRANSFORMERS = (
    *("*.json", "*.txt", "*.model", "*.codes", "*.spm"),
    *("*.safetensors", "*model*.bin"),
)
_VOCABULARIES = (
    *("vocab.txt", "vocab.json", "merges.txt", "added_tokens.json", "spm.model"),
    *("spiece.model", "sentencepiece.bpe.model", "tokenizer.model"),
)
# EfficientNet's, then MobileViT's under both of its names.
_PIXEL_STEPS = (
    *("include_top", "rescale_offset"),
    *("do_flip_channel_order", "do_flip_channels"),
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
        """Read one of the model's JSON files; a missing file gives {}."""
        return _read_json(self.folder / file)

    def safe_token_limit(self) -> int:
        """Return a lower bound on a text model's token limit, from its config files."""
        limit = self.settings("sentence_bert_config.json").get("max_seq_length")
        limit = limit or self.settings("tokenizer_config.json").get("model_max_length")
        limit = limit if limit and limit <= 10**6 else 512
        config = self.settings("config.json")
        config = config.get("text_config") or config
        positions = config.get("max_position_embeddings") or config.get("n_positions")
        # RoBERTa's first two positions hold no token.
        return min(limit, positions - 2) if (positions or 0) > 2 else limit

    def vision_settings(self) -> Any:
        """Read the configuration of the model, or of its part that takes images."""
        config = self.settings("config.json")
        return config.get("vision_config", config)

    def pixel_settings(self) -> Any:
        """Read the configuration of the image processor."""
        settings = self.settings("preprocessor_config.json")
        settings = settings or self.settings("processor_config.json")
        return settings.get("image_processor", settings)

    def has_own_pixel_steps(self) -> bool:
        """Return whether the processor does more than to normalise each channel."""
        return any(map(self.pixel_settings().get, _PIXEL_STEPS))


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
    require("huggingface_hub")
    try:
        folder = _download(name, kind)
    except Exception as error:  # the kinds depend on the hub's HTTP library
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise OSError(
            f"Could not download the model {name!r} from the Hugging Face Hub, and no "
            "folder has that name. Check the spelling, the connection and, for a "
            "private model, HF_TOKEN. Or fetch it elsewhere with `hf download "
            f"{name} --local-dir FOLDER` and pass that folder as model. The cause: "
            f"{cause}"
        ) from error
    absent = _absent(folder, kind)
    if set(absent).issuperset(_WEIGHTS):
        raise OSError(
            f"The model {name!r} has no weights that transformers can load, or they "
            "are not downloaded yet and there is no connection."
        )
    return Source(digest("hub", name, folder.name, *absent), folder, name)


def _download(name: str, kind: str) -> Path:
    """Use the cached revision if there is one, so that features stay the same."""
    from huggingface_hub import (
        constants,
        snapshot_download,
        try_to_load_from_cache,
        utils,
    )

    class Bar(utils.tqdm):  # the Hub's own would stay, even if nothing is fetched
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": None, "leave": False})

    # Given a commit, some releases ask the Hub for its files even when offline.
    offline = constants.HF_HUB_OFFLINE
    fetch = partial(snapshot_download, name, tqdm_class=Bar, local_files_only=offline)
    config = try_to_load_from_cache(name, "config.json")
    folder = Path(config).parent if isinstance(config, str) else None
    # Many models come in several formats, so ask for second choices only afterwards.
    asked = [*_SETTINGS[kind], *_WEIGHTS[:2]]
    if folder is None or _absent(folder, kind):
        folder = Path(fetch(revision=folder and folder.name, allow_patterns=asked))
    while more := set(_absent(folder, kind)) - set(asked):
        asked += more
        fetch(revision=folder.name, allow_patterns=asked)
    if "modules.json" in _absent(folder, kind):
        _confirm_no_pooling(name, folder)
    return folder


def _confirm_no_pooling(name: str, folder: Path) -> None:
    """Warn unless the Hub has said that a text model lacks its own pooling."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    revision = folder.name
    if try_to_load_from_cache(name, "modules.json", revision=revision) is not None:
        return
    try:
        hf_hub_download(name, "modules.json", revision=revision)
    except errors.LocalEntryNotFoundError as error:
        response = getattr(error.__cause__, "response", None)
        if response is None or response.status_code != 404:
            warnings.warn(
                f"Cannot reach the Hub to look for the pooling settings and token "
                f"limit of {name!r}, so its tokens are averaged. If it is a "
                "sentence-transformers model, embed one text while online.",
                stacklevel=2,
            )
        elif response.headers.get("X-Repo-Commit") == revision:
            # A mirror's 404 lacks the error code that makes the Hub's cache note it.
            absent = folder.parents[1] / ".no_exist" / revision
            with suppress(OSError):
                absent.mkdir(parents=True, exist_ok=True)
                (absent / "modules.json").touch()
    except errors.EntryNotFoundError:
        pass  # the Hub's cache remembers this answer


def _absent(folder: Path, kind: str) -> list[str]:
    """List the files that would be read if they were here. Cache keys hold the list."""

    def lacks(file: str) -> bool:
        return not (folder / file).is_file()

    files = list(takewhile(lacks, _WEIGHTS))
    if len(files) % 2:  # the first one here is an index of shards
        shards = _read_json(folder / _WEIGHTS[len(files)])["weight_map"].values()
        files += sorted(set(shards))
    if kind == "image":
        files += takewhile(lacks, ["preprocessor_config.json", "processor_config.json"])
    else:
        pooling = pooling_file(folder) or "config.json"
        modules = "modules.json"
        files += [modules] if lacks(modules) else ["sentence_bert_config.json", pooling]
        files += ["tokenizer_config.json", "special_tokens_map.json", "tokenizer.json"]
        files += _VOCABULARIES if lacks("tokenizer.json") else ()
    return list(filter(lacks, files))
