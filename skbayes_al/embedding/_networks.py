"""Loading and running the models. Imported only when the cache lacks a row."""

import inspect
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import Tensor

from ..nn import (
    computing_in,
    is_device_fault,
    is_out_of_memory,
    one_thread_on,
    resolve_device,
    resolve_precision,
    reuse_large_blocks,
)
from ._long_texts import LONG_TEXT_MODES
from ._pooling import pool_tokens, pooling_modes
from ._source import Source, require
from ._vision import feature_function, pixel_function, wrong_size

_LOCAL = {"local_files_only": True, "trust_remote_code": False}
# Weights that a checkpoint may lack, because no feature depends on them.
_UNUSED = ("pooler.", "decoder.", "mask_token", "num_batches_tracked")
# Loading changes global settings, and a tokenizer serves one thread at a time.
_LOCK = threading.Lock()
# Tokens, on the CPU and on a GPU, where cuDNN makes a new plan for each batch shape.
_PAD_TO = 1, 16


def choose(device: Any, precision: str) -> tuple[str, str]:
    """Resolve the device and the precision of a pass."""
    device = resolve_device(device)
    return device, resolve_precision(precision, device)


def encode_images(
    source: Source, images: list[np.ndarray], device: str, precision: str
) -> np.ndarray:
    """Embed uint8 images of one shape, (H, W, 3)."""
    build = partial(_image_encoder, side=len(images[0]))
    return _encode(build, source, (device, precision), images)


def encode_texts(
    source: Source, texts: list[str], device: str, precision: str
) -> np.ndarray:
    return _encode(_text_encoder, source, (device, precision), texts)


def encode_in_pieces(
    source: Source,
    texts: list[str],
    reading: str,
    batch_size: int,
    choice: tuple[str, str],
) -> np.ndarray:
    """Split, embed and pool each text. ``reading`` is a value of ``long_texts``."""
    split, join = LONG_TEXT_MODES[reading]
    lowers = source.settings("sentence_bert_config.json").get("do_lower_case")
    with _LOCK:
        tokenize = partial(_tokenizer(source), verbose=False)
        n_added = len(tokenize("")["input_ids"])

        def count(parts: list[str]) -> list[int]:
            parts = [part.lower() for part in parts] if lowers else parts
            return [len(ids) - n_added for ids in tokenize(parts)["input_ids"]]

        limit = max(source.safe_token_limit() - n_added, 1)
        pieces = [split(text, count, limit) for text in texts]
    pieces = [[piece.strip() for piece in parts] for parts in pieces]
    distinct = sorted(dict.fromkeys(chain(*pieces)), key=len, reverse=True)
    vectors: dict[str, np.ndarray] = {}
    for batch in gen_batches(len(distinct), batch_size):
        X = encode_texts(source, distinct[batch], *choice)
        vectors.update(zip(distinct[batch], X, strict=True))
    if not np.isfinite(X := np.array([*vectors.values()])).all():
        return X  # which the caller refuses
    stacks = (np.array([vectors[piece] for piece in parts]) for parts in pieces)
    return np.array(
        [
            X[0] if len(X) == 1 else join(X, parts)
            for X, parts in zip(stacks, pieces, strict=True)
        ]
    )


def _encode(
    build: Callable, source: Source, choice: tuple[str, str], batch: list
) -> np.ndarray:
    device, precision = choice
    encoder = None
    try:
        with one_thread_on(device), _LOCK:
            encoder = build(source, device)
            reuse_large_blocks()
            with torch.inference_mode(), computing_in(precision, device):
                return encoder(batch).float().cpu().numpy()
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        if encoder is None or len(batch) == 1:
            raise MemoryError(
                f"The device {device!r} has too little free memory to run the model "
                f"{source.name} on a single row. Free some, or choose the device 'cpu' "
                "or a smaller model."
            ) from error
    # Outside the handler, whose traceback holds the failed pass's tensors.
    halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
    return np.concatenate([_encode(build, source, choice, half) for half in halves])


@contextmanager
def _loading(source: Source) -> Iterator[Any]:
    """Yield transformers with logging off, and restore torch's generator after."""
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
            cause = "it needs trust_remote_code, which is never enabled"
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
def _image_encoder(source: Source, device: str, side: int) -> Callable[[list], Tensor]:
    """Each side has its own copy, as a Swin keeps the windows of its smallest image."""
    network = _load_network(source)
    network = getattr(network, "vision_model", network).to(device)
    _check_input(network, "pixel_values", source, "images")
    features = feature_function(source, network)
    processor = None
    with suppress(OSError), _loading(source) as transformers:  # some need torchvision
        load = transformers.AutoImageProcessor.from_pretrained
        processor = load(source.folder, **_LOCAL)
    prepare = pixel_function(source, processor, device)

    def encode(images: list[np.ndarray]) -> Tensor:
        try:
            return features(prepare(images))
        except (RuntimeError, ValueError) as error:
            if is_device_fault(error):
                raise
            raise wrong_size(source, side, error) from error

    return encode


@lru_cache(maxsize=4)
def _text_encoder(source: Source, device: str) -> Callable[[list], Tensor]:
    modes = pooling_modes(source)
    network = _load_network(source)
    if network.config.is_encoder_decoder:
        network = network.get_encoder()
    network = getattr(network, "text_model", network).to(device)
    _check_input(network, "input_ids", source, "text")
    tokenizer = _tokenizer(source)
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
            pad_to_multiple_of=math.gcd(limit, _PAD_TO[device != "cpu"]),
            truncation=True,
            max_length=limit,
            return_attention_mask=True,
            return_tensors="pt",
        ).to(device)
        hidden = network(**tokens).last_hidden_state.float()
        return pool_tokens(hidden, tokens["attention_mask"], modes)

    return encode


@lru_cache(maxsize=4)
def _tokenizer(source: Source) -> Any:
    with _loading(source) as transformers:
        tokenizer = transformers.AutoTokenizer.from_pretrained(source.folder, **_LOCAL)
        # Without its files, a tokenizer may load empty and read every word as unknown.
        if len(tokenizer) <= len(tokenizer.all_special_tokens):
            raise ValueError("its tokenizer was not saved with it.")
    tokenizer.padding_side = tokenizer.truncation_side = "right"
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer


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
