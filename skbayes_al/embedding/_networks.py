"""Loading and running the models. Imported only when the cache lacks a row."""

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..neural_network._device import resolve_device, reuse_large_blocks
from ._pooling import pool_tokens, pooling_modes
from ._source import Source, require

_LOCAL = {"local_files_only": True, "trust_remote_code": False}
# Weights that a checkpoint may lack, because no feature depends on them.
_UNUSED = ("pooler.", "decoder.", "mask_token", "num_batches_tracked")
# Loading changes global settings, and a tokenizer serves one thread at a time.
_LOCK = threading.Lock()


def encode_images(source: Source, device: Any, images: list[np.ndarray]) -> np.ndarray:
    """Embed uint8 images of one shape, (H, W, 3)."""
    return _encode(_image_encoder, source, device, images)


def encode_texts(source: Source, device: Any, texts: list[str]) -> np.ndarray:
    return _encode(_text_encoder, source, device, texts)


def _encode(build: Callable, source: Source, device: Any, batch: list) -> np.ndarray:
    with _LOCK:
        encoder = build(source, resolve_device(device))
        reuse_large_blocks()
        with torch.inference_mode():
            return encoder(batch).float().cpu().numpy()


@contextmanager
def _loading(source: Source) -> Iterator[Any]:
    """Give transformers, with its reports off and the global generator kept."""
    transformers = require("transformers")
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with torch.random.fork_rng(devices=[]):
            yield transformers
    except MemoryError:
        raise
    except Exception as error:  # each file format has errors of its own
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        if "trust_remote_code" in str(error):
            cause = "it needs code of its own, which is never run"
        raise OSError(
            f"Cannot load the model {source.name}: {cause}. Choose another model or, "
            f"if the files in {source.folder} are damaged, save or download them again."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _load_network(source: Source) -> Any:
    with _loading(source) as transformers:
        network, report = transformers.AutoModel.from_pretrained(
            source.folder, output_loading_info=True, **_LOCAL
        )
        # transformers fills these at random, which would differ in each process.
        if lost := [k for k in report["missing_keys"] if not _is_unused(k)]:
            raise ValueError(f"it lacks {len(lost)} weights, such as {min(lost)}.")
    # The weights may be mapped from their file, and would change along with it.
    for weight in (*network.parameters(), *network.buffers()):
        weight.data = weight.data.clone()
    return network.float().eval()


def _is_unused(weight: str) -> bool:
    return any(part in weight for part in _UNUSED)


def _check_input(network: Any, name: str, source: Source, kind: str) -> None:
    if name not in inspect.signature(network.forward).parameters:
        raise ValueError(
            f"The model {source.name} is a {type(network).__name__}, which does not "
            f"take {kind}. Use ImageEmbedder with a vision model, and TextEmbedder "
            "with a text model."
        )


@lru_cache(maxsize=4)
def _image_encoder(source: Source, device: str) -> Callable[[list], Tensor]:
    network = _load_network(source)
    network = getattr(network, "vision_model", network).to(device)
    _check_input(network, "pixel_values", source, "images")
    scale, shift = (t.to(device) for t in _normalisation(source))
    takes = inspect.signature(network.forward).parameters
    options = {name: True for name in ["interpolate_pos_encoding"] if name in takes}
    # A classifier's checkpoint has no weights for ViT's dense pooler.
    dense_pooler = hasattr(getattr(network, "pooler", None), "dense")
    if hasattr(network.config, "mask_ratio"):  # MAE hides patches at random
        network.config.mask_ratio = 0.0

    def encode(images: list[np.ndarray]) -> Tensor:
        pixels = torch.from_numpy(np.stack(images)).to(device) * scale + shift
        output = network(pixel_values=pixels.permute(0, 3, 1, 2), **options)
        pooled = getattr(output, "pooler_output", None)
        if pooled is not None and not dense_pooler:
            return pooled.flatten(1)  # N, D
        hidden = output.last_hidden_state
        return hidden.mean(dim=(2, 3)) if hidden.ndim == 4 else hidden[:, 0]

    return encode


def _normalisation(source: Source) -> tuple[Tensor, Tensor]:
    """Read the factor and offset of each channel.

    transformers' own processors would crop, and some need torchvision.
    """
    settings = source.settings("preprocessor_config.json")
    settings = settings or source.settings("processor_config.json")
    settings = settings.get("image_processor", settings)
    factor = settings.get("rescale_factor", 1 / 255)
    factor = factor if settings.get("do_rescale", True) else 1.0
    if not settings.get("do_normalize", True):
        return torch.tensor(factor), torch.tensor(0.0)
    if not settings.get("image_mean") or not settings.get("image_std"):
        raise ValueError(
            f"The model {source.name} has no preprocessor_config.json that gives "
            "image_mean and image_std. Save its image processor to the same folder."
        )
    mean, std = (torch.tensor(settings[key]) for key in ("image_mean", "image_std"))
    return factor / std, -mean / std


@lru_cache(maxsize=4)
def _text_encoder(source: Source, device: str) -> Callable[[list], Tensor]:
    modes = pooling_modes(source)
    network = _load_network(source)
    if network.config.is_encoder_decoder:
        network = network.get_encoder()
    network = getattr(network, "text_model", network).to(device)
    _check_input(network, "input_ids", source, "text")
    with _loading(source) as transformers:
        tokenizer = transformers.AutoTokenizer.from_pretrained(source.folder, **_LOCAL)
        # Without its files, a tokenizer may load empty and read every word as unknown.
        if len(tokenizer) <= len(tokenizer.all_special_tokens):
            raise ValueError("its tokenizer was not saved with it.")
    tokenizer.padding_side = tokenizer.truncation_side = "right"
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    # A tokenizer that adds no tokens of its own would leave the model nothing to read.
    blank = "" if tokenizer("")["input_ids"] else tokenizer.pad_token
    settings = source.settings("sentence_bert_config.json")
    limit = _token_limit(settings, tokenizer, network)

    def encode(texts: list[str]) -> Tensor:
        if settings.get("do_lower_case"):
            texts = [text.lower() for text in texts]
        tokens = tokenizer(
            [text or blank for text in texts],
            padding=True,
            truncation=True,
            max_length=limit,
            return_attention_mask=True,
            return_tensors="pt",
        ).to(device)
        hidden = network(**tokens).last_hidden_state
        return pool_tokens(hidden, tokens["attention_mask"], modes)

    return encode


def _token_limit(settings: dict, tokenizer: Any, network: Any) -> int:
    limit = settings.get("max_seq_length") or tokenizer.model_max_length
    if limit > 10**6:  # transformers' way to say that it does not know
        limit = 512
    positions = getattr(network.config, "max_position_embeddings", 0)
    if positions <= 0:
        return limit
    # RoBERTa's positions start after its padding token's.
    padding = getattr(getattr(network, "embeddings", None), "padding_idx", None)
    return min(limit, positions if padding is None else positions - padding - 1)
