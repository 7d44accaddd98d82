"""Pretrained models, by name on the Hugging Face Hub or by folder."""

import hashlib
import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import torch

from labelquorum.common.threads import side_by_side
from labelquorum.data.items import Image
from labelquorum.encoders.prompts import choose_prompt
from labelquorum.errors import InputError, import_extra, one_line
from labelquorum.nn.devices import own_device
from labelquorum.nn.precision import gpu_has_bfloat16, has_bfloat16
from labelquorum.readers.images import content_of, open_image
from labelquorum.storage.cache import cached

TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
IMAGE_MODEL = "facebook/dinov2-small"
BATCH_TOKENS, CPU_IMAGES = 1024, 4  # small enough for a layer's activations to stay in cache
USUAL_SIDE = 224  # pixels, for a model that takes any size

consulted: dict[str, str] = {}  # the revision of each model that was looked up, for fingerprints
ONE_AT_A_TIME = threading.Lock()  # a Dask worker has threads, which loaders and tokenizers mind


@dataclass(frozen=True)
class Pretrained:
    """A model, and all that settles how it is run. A stored one must encode as it was fitted.

    With `own_recipe`, images go through the model's own processor and pooling, and a CPU widens
    half-precision weights. Without it, pixels are standardised and the class token is taken, which
    is all that the default encoder needs, and what formats 1 and 2 did with every model.
    """

    name: str
    revision: str  # the Hub's commit, or a hash of the folder
    bfloat16: bool = False  # whether its matrix products are, on a CPU that can
    own_recipe: bool = False
    prompt: str | None = None  # goes before each text, in place of the model's default

    @classmethod
    def find(cls, name: str, extra: str) -> Pretrained:
        """Look up a folder or a name on the Hub. `extra` is "text", "images" or "hf"."""
        folder = Path(name).expanduser()
        if folder.is_dir():
            name, revision = str(folder.resolve()), _hash_of(folder)
        else:
            hub = import_extra("huggingface_hub", extra)
            if extra == "text" and "/" not in name:
                name = _full_name(name)
            try:
                revision = Path(hub.hf_hub_download(name, "config.json")).parent.name
            except (OSError, ValueError) as error:
                raise InputError(
                    f"model {name!r} is no folder, and the Hugging Face Hub did not give it"
                ) from error
        consulted[name] = revision
        model = cls(name, revision, has_bfloat16("cpu"), name not in (TEXT_MODEL, IMAGE_MODEL))
        if extra != "text" or not model.own_recipe:
            return model
        settings = json.loads(model._read("config_sentence_transformers.json") or "{}")
        return replace(model, prompt=choose_prompt(name, settings, model._read("README.md")))

    def _read(self, file: str) -> str:
        """Return the text of one of its files, or nothing if it has no such file."""
        try:
            path = Path(self.name) / file
            if not path.is_absolute():
                hub = import_extra("huggingface_hub", "text")
                path = Path(hub.hf_hub_download(self.name, file, revision=self.revision))
            return path.read_text("utf-8", errors="replace")
        except OSError:
            return ""

    def load(self, loader: Callable[..., Any], **options: Any) -> Any:
        folder = Path(self.name)
        if folder.is_absolute() and not (folder.is_dir() and _hash_of(folder) == self.revision):
            raise InputError(f"the encoder in {folder} is gone, or has changed since the fit")
        import_extra("transformers", "text").logging.disable_progress_bar()
        try:
            return loader(
                self.name, revision=None if folder.is_absolute() else self.revision, **options
            )
        except (OSError, ValueError, ImportError) as error:
            raise InputError(f"model {self.name!r} cannot be loaded: {one_line(error)}") from error

    def precision(self, device: str) -> torch.autocast:
        if device == "cpu":
            return torch.autocast("cpu", enabled=self.bfloat16 and has_bfloat16(device))
        if gpu_has_bfloat16(device):
            return torch.autocast("cuda", torch.bfloat16)
        # Some models overflow in float16. The default ones do not.
        return torch.autocast("cuda", torch.float16, enabled=not self.own_recipe)

    def dtype(self, device: str) -> torch.dtype | str:
        """Return the type to load its weights in. On a CPU, float16 is slow or fails."""
        return torch.float32 if self.own_recipe and device == "cpu" else "auto"

    def key(self, what: str, device: str) -> str:
        """Return the name under which its results are cached."""
        parts = [what, self.revision]
        if self.bfloat16 and has_bfloat16(device):
            parts.append("bfloat16")
        if device != "cpu":
            parts.append("half precision")
        if self.own_recipe:
            parts.append(f"own recipe, prompt {self.prompt!r}")
        return " ".join(parts)


def _full_name(bare: str) -> str:
    """Read a name with no owner as Sentence Transformers does."""
    originals = import_extra("sentence_transformers.util", "text").ORIGINAL_TRANSFORMER_MODELS
    return bare if bare.lower() in originals else f"sentence-transformers/{bare}"


def _hash_of(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def encode_texts(model: Pretrained, texts: list[str], device: str) -> np.ndarray:
    key = model.key("text", device)
    return cached(key, texts, str.encode, _encode_texts, (model, device), "encoding texts", 512)


@lru_cache(1)  # importing the library takes seconds, and a full cache needs none of it
def _text_network(model: Pretrained, device: str) -> Any:
    library = import_extra("sentence_transformers", "text")
    weights = {"dtype": model.dtype(device)}
    return model.load(library.SentenceTransformer, device=device, model_kwargs=weights).eval()


def _encode_texts(where: tuple[Pretrained, str], contents: list[bytes]) -> np.ndarray:
    """Encode texts, on a CPU in batches of one length.

    Padding is work, and in bfloat16 it would make a text's vector depend on its batch.
    """
    (model, device), texts = where, [content.decode() for content in contents]
    device = own_device(device)
    with ONE_AT_A_TIME:
        network = _text_network(model, device)
        prompt = model.prompt or network.prompts.get(network.default_prompt_name)
        tokens = network.preprocess(texts, prompt=prompt) if device == "cpu" else {}
        mask = tokens.get("attention_mask")
        if mask is None:
            with model.precision(device):
                return network.encode(texts, prompt=prompt, batch_size=256, show_progress_bar=False)
        lengths = mask.sum(1)

        def encode(rows: torch.Tensor) -> torch.Tensor:
            unpadded = {
                name: value[rows][:, mask[rows[0]].bool()]
                for name, value in tokens.items()
                if getattr(value, "shape", None) == mask.shape
            }
            with torch.inference_mode(), model.precision(device):
                return network(dict(tokens) | unpadded)["sentence_embedding"]

        batches = [
            rows
            for length in lengths.unique().flip(0).tolist()
            for rows in (lengths == length).nonzero()[:, 0].split(max(1, BATCH_TOKENS // length))
        ]
        vectors = torch.cat(side_by_side(encode, batches))
    return vectors[torch.cat(batches).argsort(), : network.truncate_dim].float().numpy()


def encode_images(
    model: Pretrained, images: list[Image], device: str, distort: bool = False
) -> np.ndarray:
    """Return a vector for each image, or for a distortion of it. No image is cropped."""
    key, where = model.key("image", device), (model, device, distort)
    key += " distorted" if distort else ""
    return cached(key, images, content_of, _encode_images, where, "encoding images", 64)


@lru_cache(1)
def _image_network(model: Pretrained, device: str) -> tuple[Any, Any]:
    library = import_extra("transformers", "images")
    network = model.load(library.AutoModel.from_pretrained, dtype=model.dtype(device))
    if model.own_recipe and hasattr(network.config, "mask_ratio"):
        network.config.mask_ratio = 0.0  # MAE hides patches at random, even after training
    network = getattr(network, "vision_model", network)  # of a model that reads texts too
    return model.load(library.AutoImageProcessor.from_pretrained), network.to(device).eval()


@torch.inference_mode()
def _encode_images(where: tuple[Pretrained, str, bool], contents: list[bytes]) -> np.ndarray:
    model, device, distort = where
    device = own_device(device)
    with ONE_AT_A_TIME:
        processor, network = _image_network(model, device)
    inputs = (_processed if model.own_recipe else _standardised)(processor, contents, distort)
    inputs = {name: values.to(device) for name, values in inputs.items()}
    inputs["pixel_values"] = inputs["pixel_values"].to(network.dtype)
    if model.own_recipe and network.config.model_type == "vit_mae":  # it would still shuffle them
        n_patches = network.embeddings.patch_embeddings.num_patches
        inputs["noise"] = torch.arange(n_patches, device=device).expand(len(contents), -1)

    def encode(rows: torch.Tensor) -> torch.Tensor:
        with torch.inference_mode(), model.precision(device):
            outputs = network(**{name: values[rows] for name, values in inputs.items()})
            return _pooled(network, outputs) if model.own_recipe else _first_token(outputs)

    batches = torch.arange(len(contents)).split(CPU_IMAGES if device == "cpu" else len(contents))
    return torch.cat(side_by_side(encode, batches)).float().cpu().numpy()


def _standardised(processor: Any, images: list[bytes], distort: bool) -> dict[str, torch.Tensor]:
    size = dict(getattr(processor, "crop_size", None) or processor.size)
    pixels = _squares(images, size.get("height") or size["shortest_edge"], distort)
    mean = torch.tensor(processor.image_mean).view(-1, 1, 1)
    return {"pixel_values": (pixels - mean) / torch.tensor(processor.image_std).view(-1, 1, 1)}


def _processed(processor: Any, images: list[bytes], distort: bool) -> dict[str, torch.Tensor]:
    """Run the model's own processor. Where it would crop, resize the whole image instead."""
    crops = bool(getattr(processor, "do_center_crop", False))
    size = dict((processor.crop_size if crops else processor.size) or {})
    side = size.get("height") or size.get("shortest_edge") or USUAL_SIDE
    crops = crops or "shortest_edge" in size
    if crops or distort:
        pixels = (255 * _squares(images, side, distort)).round().byte().permute(0, 2, 3, 1)
        pictures = [PIL.Image.fromarray(square) for square in pixels.numpy()]
    else:
        pictures = [open_image(image, side) for image in images]
    options = {"do_resize": False, "do_center_crop": False} if crops else {}
    return dict(processor(pictures, return_tensors="pt", **options))


def _squares(images: list[bytes], side: int, distort: bool) -> torch.Tensor:
    """Return (N, 3, side, side) pixels from 0 to 1."""
    pixels = pixels_of(images, side).float() / 255
    return distortion(side, smallest_crop=0.5)(pixels) if distort else pixels


def _pooled(network: Any, outputs: Any) -> torch.Tensor:
    """Return what the model's own classifier would read."""
    # ViT's dense pooler is read by no head, and most checkpoints leave it untrained.
    has_dense_pooler = hasattr(getattr(network, "pooler", None), "dense")
    if outputs.get("pooler_output") is not None and not has_dense_pooler:
        return outputs.pooler_output.flatten(1)
    has_class_token = any("cls_token" in name for name, _ in network.named_parameters())
    if outputs.last_hidden_state.dim() == 3 and not has_class_token:
        return outputs.last_hidden_state.mean(1)
    return _first_token(outputs)


def _first_token(outputs: Any) -> torch.Tensor:
    """Return the first of (B, tokens, D), or the mean of a convolution's (B, D, H, W)."""
    tokens = outputs.last_hidden_state
    return tokens[:, 0] if tokens.dim() == 3 else tokens.mean((2, 3))


def pixels_of(images: Sequence[Image], side: int) -> torch.Tensor:
    """Return (N, 3, side, side) uint8, with each image resized whole."""
    squares = [np.asarray(open_image(image, side).resize((side, side))) for image in images]
    return torch.from_numpy(np.stack(squares)).permute(0, 3, 1, 2)


def distortion(side: int, smallest_crop: float) -> torch.nn.Module:
    """Return SimCLR's augmentations, for a batch of pixels from 0 to 1."""
    steps = import_extra("kornia.augmentation", "images")
    return torch.nn.Sequential(
        steps.RandomResizedCrop((side, side), scale=(smallest_crop, 1.0), cropping_mode="resample"),
        steps.RandomHorizontalFlip(),
        steps.ColorJitter(0.4, 0.4, 0.4, 0.1, p=0.8),
        steps.RandomGrayscale(p=0.2),
    )
