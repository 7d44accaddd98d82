"""Pretrained models, by name on the Hugging Face Hub or by folder."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from labelquorum.data.images import content_of, open_image
from labelquorum.data.items import Image
from labelquorum.encoders.cache import cached
from labelquorum.errors import InputError, import_extra

TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
IMAGE_MODEL = "facebook/dinov2-small"


@dataclass(frozen=True)
class Pretrained:
    name: str
    revision: str  # the Hub's commit, or a hash of the folder

    @classmethod
    def find(cls, name: str, extra: str) -> "Pretrained":
        if (folder := Path(name).expanduser()).is_dir():
            digest = hashlib.sha256()
            for path in sorted(filter(Path.is_file, folder.rglob("*"))):
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            return cls(str(folder.resolve()), digest.hexdigest())
        hub = import_extra("huggingface_hub", extra)
        if extra == "text" and "/" not in name:
            name = f"sentence-transformers/{name}"  # as that library reads a bare name
        try:
            return cls(name, Path(hub.hf_hub_download(name, "config.json")).parent.name)
        except (OSError, ValueError) as error:
            raise InputError(
                f"model {name!r} is no folder, and the Hugging Face Hub did not give it"
            ) from error

    def load(self, loader: Callable[..., Any], **options: Any) -> Any:
        revision = None if Path(self.name).is_dir() else self.revision
        import_extra("transformers", "text").logging.disable_progress_bar()
        try:
            return loader(self.name, revision=revision, **options)
        except (OSError, ValueError, ImportError) as error:
            raise InputError(
                f"model {self.name!r} cannot be loaded: {' '.join(str(error).split())[:300]}"
            ) from error


def encode_texts(model: Pretrained, texts: list[str], device: str) -> np.ndarray:
    @cache  # importing the library takes seconds, and a full cache needs none of it
    def network() -> Any:
        return model.load(
            import_extra("sentence_transformers", "text").SentenceTransformer, device=device
        )

    def compute(batch: list[str]) -> np.ndarray:
        return network().encode(batch, batch_size=32, show_progress_bar=False)

    return cached(f"text {model.revision}", texts, str.encode, compute, "encoding texts", 256)


def encode_images(
    model: Pretrained, images: list[Image], device: str, distort: bool = False
) -> np.ndarray:
    """The class token or mean feature map of each image, or of a distortion, resized whole."""

    @cache
    def parts() -> tuple[Any, Any]:
        library = import_extra("transformers", "images")
        network = model.load(library.AutoModel.from_pretrained).to(device).eval()
        return model.load(library.AutoImageProcessor.from_pretrained), network

    @torch.inference_mode()
    def compute(batch: list[Image]) -> np.ndarray:
        processor, network = parts()
        size = dict(getattr(processor, "crop_size", None) or processor.size)
        pixels = pixels_of(batch, size.get("height") or size["shortest_edge"]).float() / 255
        if distort:
            pixels = distortion(pixels.shape[-1], smallest_crop=0.5)(pixels)
        mean, spread = (
            torch.tensor(x).view(-1, 1, 1) for x in (processor.image_mean, processor.image_std)
        )
        pixels = ((pixels - mean) / spread).to(device, network.dtype)
        output = getattr(network, "vision_model", network)(pixel_values=pixels)
        tokens = output.last_hidden_state  # (B, tokens, D), or (B, D, H, W) from a convolution
        return (tokens[:, 0] if tokens.dim() == 3 else tokens.mean((2, 3))).float().cpu().numpy()

    key = f"image {model.revision}" + " distorted" * distort
    return cached(key, images, content_of, compute, "encoding images", 16)


def pixels_of(images: list[Image], side: int) -> torch.Tensor:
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
