"""Tiny untrained models of each family, against what their own library makes of them."""

import io
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import PIL.Image
import planted
import pytest
import torch
import transformers as hf
from sentence_transformers import SentenceTransformer

from labelquorum.encoders.pretrained import (
    IMAGE_MODEL,
    Pretrained,
    _full_name,
    encode_images,
    encode_texts,
)
from labelquorum.encoders.prompts import choose_prompt

SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
SIZES |= {"intermediate_size": 16}
PATCHES = SIZES | {"image_size": 32, "patch_size": 8}
SQUARE = {"size": {"height": 32, "width": 32}}
CROP = {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
WORDS = " ".join(planted.TOPICS.values()).split()
TEXTS = [" ".join(WORDS[k : k + 1 + k % 3]) for k in range(6)]


def pictures():
    noise = np.random.default_rng(0).integers(0, 256, (5, 32, 32, 3), np.uint8)
    return [PIL.Image.fromarray(pixels) for pixels in noise]


def files():
    buffers = [io.BytesIO() for _ in pictures()]
    for picture, buffer in zip(pictures(), buffers, strict=True):
        picture.save(buffer, "PNG")
    return [buffer.getvalue() for buffer in buffers]


def exact(folder, extra):
    return replace(Pretrained.find(str(folder), extra), bfloat16=False)


def saved(network, processor, folder):
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return exact(folder, "images")


@pytest.mark.parametrize(
    ("family", "config", "processor", "settings"),
    [
        ("ViT", PATCHES, "ViT", SQUARE | {"do_normalize": False}),
        ("DeiT", PATCHES, "DeiT", SQUARE | {"crop_size": SQUARE["size"]}),
        ("Beit", PATCHES, "Beit", SQUARE | {"do_center_crop": False}),
        ("IJepa", PATCHES, "ViT", SQUARE),
        (
            "Swin",
            {"image_size": 32, "embed_dim": 8, "depths": [1], "num_heads": [2], "window_size": 4},
            "ViT",
            SQUARE,
        ),
        (
            "ResNet",
            STAGES | {"embedding_size": 8},
            "ConvNext",
            {"size": {"shortest_edge": 32}, "crop_pct": 1.0},
        ),
        (
            "ConvNext",
            STAGES | {"num_stages": 2},
            "ConvNext",
            {"size": {"shortest_edge": 32}, "crop_pct": 1.0},
        ),
        (
            "MobileViT",
            {"hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 7, "image_size": 32},
            "MobileViT",
            CROP,
        ),
    ],
)
def test_an_image_vector_is_what_the_models_classifier_reads(
    family, config, processor, settings, tmp_path
):
    torch.manual_seed(0)
    config = getattr(hf, f"{family}Config")(**config, initializer_range=0.3)
    network = getattr(hf, f"{family}ForImageClassification")(config).eval()
    processor = getattr(hf, f"{processor}ImageProcessorPil")(**settings)
    read = []
    network.classifier.register_forward_pre_hook(lambda _, given: read.append(given[0].flatten(1)))
    with torch.no_grad():
        network(**processor(pictures(), return_tensors="pt"))
    found = encode_images(saved(network, processor, tmp_path), files(), "cpu")
    assert found == pytest.approx(read[0].numpy(), rel=1e-3, abs=1e-4)


@pytest.mark.parametrize(
    ("family", "vision", "settings"),
    [
        ("CLIP", PATCHES, CROP),
        ("Siglip", PATCHES, SQUARE),
        (
            "Siglip2",
            SIZES | {"patch_size": 8, "num_patches": 16},
            {"patch_size": 8, "max_num_patches": 16},
        ),
    ],
)
def test_a_model_of_images_and_texts_pools_as_it_was_trained(family, vision, settings, tmp_path):
    torch.manual_seed(0)
    config = getattr(hf, f"{family}Config")(
        text_config=SIZES | {"vocab_size": 9}, vision_config=vision
    )
    network = getattr(hf, f"{family}Model")(config).eval()
    processor = getattr(hf, f"{family}ImageProcessorPil")(**settings)
    found = torch.from_numpy(encode_images(saved(network, processor, tmp_path), files(), "cpu"))
    with torch.no_grad():
        expected = network.get_image_features(**processor(pictures(), return_tensors="pt"))
        projected = getattr(network, "visual_projection", torch.nn.Identity())(found)
    assert torch.allclose(projected, expected.pooler_output, atol=1e-4)


def test_mae_sees_every_patch(tmp_path):
    torch.manual_seed(0)
    processor = hf.ViTImageProcessorPil(**SQUARE)
    model = saved(
        hf.ViTMAEModel(hf.ViTMAEConfig(**PATCHES, initializer_range=0.3)), processor, tmp_path
    )
    whole = hf.ViTMAEModel.from_pretrained(tmp_path, mask_ratio=0.0)
    with torch.no_grad():
        expected = whole(**processor(pictures(), return_tensors="pt")).last_hidden_state[:, 0]
    assert encode_images(model, files(), "cpu") == pytest.approx(expected.numpy(), abs=1e-4)


def test_a_model_of_an_earlier_format_keeps_its_first_token(tmp_path):
    torch.manual_seed(0)
    network, processor = hf.IJepaModel(hf.IJepaConfig(**PATCHES)), hf.ViTImageProcessorPil(**SQUARE)
    model = saved(network.eval(), processor, tmp_path)
    with torch.no_grad():
        tokens = network(**processor(pictures(), return_tensors="pt")).last_hidden_state.numpy()
    assert encode_images(model, files(), "cpu") == pytest.approx(tokens.mean(1), abs=1e-4)
    stored = Pretrained(model.name, model.revision)
    assert encode_images(stored, files(), "cpu") == pytest.approx(tokens[:, 0], abs=1e-4)
    assert Pretrained(IMAGE_MODEL, "abc").key("image", "cpu") == "image abc"


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_half_precision_checkpoints_run_in_float32(half, tiny_bert, tiny_vit, tmp_path):
    network = SentenceTransformer(tiny_bert()).to(half)
    network.save(str(tmp_path / "text"), create_model_card=False)
    expected = network.float().encode(TEXTS)
    assert encode_texts(exact(tmp_path / "text", "text"), TEXTS, "cpu") == pytest.approx(
        expected, abs=1e-5
    )
    usual = Pretrained.find(str(tmp_path / "text"), "text")  # in bfloat16, where the CPU has it
    assert encode_texts(usual, TEXTS, "cpu") == pytest.approx(expected, abs=0.05)

    network = hf.AutoModel.from_pretrained(tiny_vit).to(half)
    processor = hf.AutoImageProcessor.from_pretrained(tiny_vit)
    model = saved(network, processor, tmp_path / "images")
    with torch.no_grad():
        tokens = network.float()(**processor(pictures(), return_tensors="pt")).last_hidden_state
    assert encode_images(model, files(), "cpu") == pytest.approx(tokens[:, 0].numpy(), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "settings", "card", "prompt"),
    [
        ("intfloat/multilingual-e5-large", {}, "", "query: "),
        ("/models/my_e5", {}, "", "query: "),
        ("/models/encoder", {}, 'Use "query: " prefix for features.', "query: "),
        (
            "/models/encoder",
            {"prompts": {"query": "query: ", "passage": "passage: "}},
            "",
            "query: ",
        ),
        (
            "intfloat/multilingual-e5-large-instruct",
            {},
            "",
            "Instruct: Classify the given text\nQuery: ",
        ),
        ("a/b", {"prompts": {"query": "Search: ", "Classification": "Sort: "}}, "", "Sort: "),
        ("a/b", {"prompts": {"query": "Search: ", "document": "Text: "}}, "", "Text: "),
        ("a/b", {"prompts": {"query": "Search: ", "document": ""}}, "", None),
        ("/e5/3be5-77/model", {}, "", None),
        ("intfloat/e5-base", {"prompts": {"own": "x"}, "default_prompt_name": "own"}, "", None),
    ],
)
def test_the_prompt_follows_the_configuration_or_the_family(name, settings, card, prompt):
    assert choose_prompt(name, settings, card) == prompt


def test_the_prompt_is_applied_and_belongs_to_the_stored_model(tiny_bert, tmp_path):
    network = SentenceTransformer(tiny_bert(), prompts={"classification": f"{WORDS[9]} "})
    network.save(str(tmp_path), create_model_card=False)
    model = exact(tmp_path, "text")
    prompted = network.encode(TEXTS, prompt_name="classification")
    assert encode_texts(model, TEXTS, "cpu") == pytest.approx(prompted, abs=1e-5)
    earlier = Pretrained(model.name, model.revision)
    assert encode_texts(earlier, TEXTS, "cpu") == pytest.approx(network.encode(TEXTS), abs=1e-5)


def test_bare_names_are_read_as_the_library_reads_them():
    assert _full_name("bert-base-uncased") == "bert-base-uncased"
    assert _full_name("all-mpnet-base-v2") == "sentence-transformers/all-mpnet-base-v2"


def test_a_time_out_that_means_none_does_not_overflow():
    script = "import labelquorum, huggingface_hub.constants as c; print(c.HF_HUB_ETAG_TIMEOUT)"
    endless = os.environ | {"HF_HUB_ETAG_TIMEOUT": str(10**10)}
    seconds = int(subprocess.check_output([sys.executable, "-c", script], env=endless))
    assert 24 * 3600 < seconds < 2**31 / 1000
