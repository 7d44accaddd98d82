"""Pretrained models, by name on the Hugging Face Hub or by folder."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from labelquorum.common.threads import side_by_side
from labelquorum.data.items import Image
from labelquorum.errors import InputError, import_extra, one_line
from labelquorum.nn.precision import has_bfloat16
from labelquorum.readers.images import content_of, open_image
from labelquorum.storage.cache import cached

TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
IMAGE_MODEL = "facebook/dinov2-small"
BATCH_TOKENS, CPU_IMAGES = 1024, 4  # small enough for a layer's activations to stay in cache

consulted: dict[str, str] = {}  # the revision of each model that was looked up, for fingerprints
ONE_AT_A_TIME = threading.Lock()  # a Dask worker has threads, which loaders and tokenizers mind


@dataclass(frozen=True)
class Pretrained:
    name: str
    revision: str  # the Hub's commit, or a hash of the folder
    bfloat16: bool = False  # whether its matrix products are, on a CPU that can

    @classmethod
    def find(cls, name: str, extra: str) -> "Pretrained":
        if (folder := Path(name).expanduser()).is_dir():
            name, revision = str(folder.resolve()), _hash_of(folder)
        else:
            hub = import_extra("huggingface_hub", extra)
            if extra == "text" and "/" not in name:
                name = f"sentence-transformers/{name}"  # as that library reads a bare name
            try:
                revision = Path(hub.hf_hub_download(name, "config.json")).parent.name
            except (OSError, ValueError) as error:
                raise InputError(
                    f"model {name!r} is no folder, and the Hugging Face Hub did not give it"
                ) from error
        consulted[name] = revision
        return cls(name, revision, has_bfloat16("cpu"))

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
        return torch.autocast("cpu", enabled=self.bfloat16 and has_bfloat16(device))

    def key(self, what: str, device: str) -> str:
        """Under which its results are cached."""
        return f"{what} {self.revision}" + " bfloat16" * (self.bfloat16 and has_bfloat16(device))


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
    return model.load(library.SentenceTransformer, device=device).eval()


def _encode_texts(where: tuple[Pretrained, str], contents: list[bytes]) -> np.ndarray:
    """On a CPU, texts go in batches of one length. Padding is work, and in bfloat16 it would make a
    text's vector depend on its batch."""
    (model, device), texts = where, [content.decode() for content in contents]
    with ONE_AT_A_TIME:
        network = _text_network(model, device)
        prompt = network.prompts.get(network.default_prompt_name)
        tokens = network.preprocess(texts, prompt=prompt) if device == "cpu" else {}
        if (mask := tokens.get("attention_mask")) is None:
            with model.precision(device):
                return network.encode(texts, batch_size=256, show_progress_bar=False)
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
    """The class token or mean feature map of each image, or of a distortion, resized whole."""
    key, where = model.key("image", device) + " distorted" * distort, (model, device, distort)
    return cached(key, images, content_of, _encode_images, where, "encoding images", 64)


@lru_cache(1)
def _image_network(model: Pretrained, device: str) -> tuple[Any, Any]:
    library = import_extra("transformers", "images")
    network = model.load(library.AutoModel.from_pretrained).to(device).eval()
    return model.load(library.AutoImageProcessor.from_pretrained), network


@torch.inference_mode()
def _encode_images(where: tuple[Pretrained, str, bool], contents: list[bytes]) -> np.ndarray:
    model, device, distort = where
    with ONE_AT_A_TIME:
        processor, network = _image_network(model, device)
    size = dict(getattr(processor, "crop_size", None) or processor.size)
    pixels = pixels_of(contents, size.get("height") or size["shortest_edge"]).float() / 255
    if distort:
        pixels = distortion(pixels.shape[-1], smallest_crop=0.5)(pixels)
    mean, spread = (
        torch.tensor(x).view(-1, 1, 1) for x in (processor.image_mean, processor.image_std)
    )
    pixels = ((pixels - mean) / spread).to(device, network.dtype)

    def encode(batch: torch.Tensor) -> torch.Tensor:
        with torch.inference_mode(), model.precision(device):
            tokens = getattr(network, "vision_model", network)(pixel_values=batch).last_hidden_state
            # (B, tokens, D), or (B, D, H, W) from a convolution
            return tokens[:, 0] if tokens.dim() == 3 else tokens.mean((2, 3))

    batches = pixels.split(CPU_IMAGES if device == "cpu" else len(pixels))
    return torch.cat(side_by_side(encode, batches)).float().cpu().numpy()


def pixels_of(images: Sequence[Image], side: int) -> torch.Tensor:
    """(N, 3, side, side) uint8."""
    squares = [np.asarray(open_image(image, side).resize((side, side))) for image in images]
    return torch.from_numpy(np.stack(squares)).permute(0, 3, 1, 2)


def distortion(side: int, smallest_crop: float) -> torch.nn.Module:
    """SimCLR's augmentations, for a batch of pixels from 0 to 1."""
    steps = import_extra("kornia.augmentation", "images")
    return torch.nn.Sequential(
        steps.RandomResizedCrop((side, side), scale=(smallest_crop, 1.0), cropping_mode="resample"),
        steps.RandomHorizontalFlip(),
        steps.ColorJitter(0.4, 0.4, 0.4, 0.1, p=0.8),
        steps.RandomGrayscale(p=0.2),
    )
