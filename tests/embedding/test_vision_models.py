"""Vision models that differ from a ViT, against transformers' own pipeline."""

import json
import shutil

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from PIL import Image

from skbayes_al.embedding import ImageEmbedder

VIT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VIT |= {"intermediate_size": 16, "image_size": 32, "patch_size": 8}
EFFICIENT = {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128}
MOBILE = {"hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 7, "expand_ratio": 1.0}


def save(hf, folder, family, processor="ViT", pixel_settings=None, **config):
    """Return the network, and its processor's inputs for some pixels and a side."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        kind = getattr(hf, f"{family}Model")
        network = kind(kind.config_class(**config)).eval()
        for weight in network.parameters():  # as built, some give outputs near zero
            if weight.ndim > 1:
                torch.nn.init.kaiming_normal_(weight)
            elif weight.abs().max() < 0.5:
                torch.nn.init.uniform_(weight, 0.5, 1)
    network.save_pretrained(folder)
    name = f"{processor}ImageProcessor"
    kind = getattr(hf, f"{name}Pil", None) or getattr(hf, name)
    processor = kind(**pixel_settings or {})
    processor.save_pretrained(folder)

    def run(pixels, side):
        square = [Image.fromarray(x).resize((side, side), 3) for x in pixels]
        options = {"do_resize": False, "return_tensors": "pt"}
        if getattr(processor, "do_center_crop", False):
            options["do_center_crop"] = False
        with torch.no_grad():
            return network(processor(square, **options)["pixel_values"])

    return run


def assert_features(found, unscaled):
    expected = torch.nn.functional.normalize(unscaled) * unscaled.shape[1] ** 0.5
    assert np.ptp(found, axis=0).max() > 1e-3
    assert_allclose(found, expected, atol=2e-5)


@pytest.mark.parametrize(
    ("family", "config"), [("IJepa", {}), ("SiglipVision", {"vision_use_head": False})]
)
def test_without_a_class_token_the_tokens_are_averaged(
    hf, tmp_path, pixels, family, config
):
    run = save(hf, tmp_path, family, **VIT, **config)
    found = ImageEmbedder(tmp_path, image_size=32).transform(pixels)
    assert_features(found, run(pixels, 32).last_hidden_state.mean(1))


@pytest.mark.parametrize(
    ("family", "settings", "config"),
    [
        ("EfficientNet", {"include_top": True}, EFFICIENT),
        ("EfficientNet", {"include_top": False, "rescale_offset": True}, EFFICIENT),
        ("MobileViT", {}, MOBILE),
    ],
)
def test_pixels_are_the_processors_own(hf, tmp_path, pixels, family, settings, config):
    run = save(hf, tmp_path, family, family, settings, **config)
    found = ImageEmbedder(tmp_path, image_size=64).transform(pixels)
    assert_features(found, run(pixels, 64).pooler_output)


def test_a_step_that_the_settings_do_not_show_is_taken_too(hf, tmp_path, pixels):
    run = save(hf, tmp_path, "EfficientNet", "EfficientNet", **EFFICIENT)
    file = tmp_path / "preprocessor_config.json"
    settings = json.loads(file.read_text())
    assert settings.pop("include_top")
    file.write_text(json.dumps(settings))
    found = ImageEmbedder(tmp_path, image_size=64).transform(pixels)
    assert_features(found, run(pixels, 64).pooler_output)


def test_own_steps_without_their_processor_are_refused(vision, tmp_path, pixels):
    folder = shutil.copytree(vision, tmp_path / "model")
    settings = {"include_top": True, "image_processor_type": "Own", "do_pad": "x"}
    settings["auto_map"] = {"AutoImageProcessor": "own.Own"}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    with pytest.raises(ValueError, match="its own image processor"):
        ImageEmbedder(folder).transform(pixels)


SWIN = {"image_size": 32, "patch_size": 4, "embed_dim": 8, "window_size": 4}
SWIN |= {"depths": [1, 1], "num_heads": [1, 1]}


@pytest.mark.parametrize(("family", "config"), [("Swin", SWIN), ("Aimv2Vision", VIT)])
def test_a_size_that_a_model_cannot_take_is_refused_and_does_no_harm(
    hf, tmp_path, pixels, family, config
):
    if not hasattr(hf, f"{family}Model"):
        pytest.skip(f"this transformers has no {family}")
    run = save(hf, tmp_path, family, **config)
    with pytest.raises(ValueError, match=r"24 by 24 pixels.* pass image_size=32"):
        ImageEmbedder(tmp_path, image_size=24).transform(pixels)
    found = ImageEmbedder(tmp_path, image_size=32).transform(pixels)
    assert_features(found, run(pixels, 32).pooler_output)


def test_a_model_that_needs_more_than_pixels_is_refused(hf, tmp_path, pixels):
    if not hasattr(hf, "Siglip2VisionModel"):
        pytest.skip("this transformers has no SigLIP 2")
    save(hf, tmp_path, "Siglip2Vision", **VIT)
    with pytest.raises(ValueError, match="spatial_shapes as well as pixels"):
        ImageEmbedder(tmp_path).transform(pixels)


def test_a_full_device_is_not_blamed_on_the_size(hf, vision, pixels, monkeypatch):
    def run_out(self, pixel_values):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(hf.Dinov2Model, "forward", run_out)
    with pytest.raises(MemoryError, match=r"too little free memory .* single row"):
        ImageEmbedder(vision, image_size=40).transform(pixels)


def test_a_batch_that_does_not_fit_is_split(hf, vision, pixels, monkeypatch):
    embedder = ImageEmbedder(vision, image_size=40, cache=False)
    expected, forward, sizes = embedder.transform(pixels), hf.Dinov2Model.forward, []

    def run_out(self, pixel_values):
        if len(pixel_values) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory")
        sizes.append(len(pixel_values))
        return forward(self, pixel_values)

    monkeypatch.setattr(hf.Dinov2Model, "forward", run_out)
    np.testing.assert_allclose(embedder.transform(pixels), expected, atol=1e-4)
    assert sizes == [1, 2, 1, 2]
