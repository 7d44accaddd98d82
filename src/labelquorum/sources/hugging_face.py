"""A Hugging Face classifier or zero-shot model as a source, for texts or images."""

import json
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from labelquorum.encoders.pretrained import ONE_AT_A_TIME, Pretrained
from labelquorum.errors import InputError, import_extra
from labelquorum.readers.images import content_of, open_image
from labelquorum.sources.corpus import Corpus
from labelquorum.storage.cache import cached

MAX_TOKENS = 256


def hugging_face(name: str, corpus: Corpus) -> pd.DataFrame:
    """Ask a model. A classifier votes in its own labels. An NLI or CLIP model chooses among the
    descriptions."""
    inputs: list[Any] | None = corpus.texts or corpus.images
    if inputs is None:
        raise InputError(f"source hf:{name} needs texts or images")
    library, model = import_extra("transformers", "text"), Pretrained.find(name, "hf")
    config = model.load(library.AutoConfig.from_pretrained)
    labels = [config.id2label[index] for index in range(config.num_labels)]
    zero_shot = hasattr(config, "text_config") or any("entail" in label.lower() for label in labels)
    if zero_shot and not corpus.descriptions:
        raise InputError(f"source hf:{name} is a zero-shot model, so classes must be names")
    if zero_shot:
        labels = corpus.descriptions or []
        task = "zero-shot-classification" if corpus.texts else "zero-shot-image-classification"
        options: dict[str, Any] = {"candidate_labels": labels}
    else:
        task = "text-classification" if corpus.texts else "image-classification"
        options = {"top_k": len(labels)} | ({"truncation": True} if corpus.texts else {})

    key = json.dumps([task, model.revision, labels])
    question = (model, task, corpus.device, labels, options)
    content = str.encode if corpus.texts else content_of
    scores = cached(key, inputs, content, _ask, question, f"asking {name}", 64)
    return pd.DataFrame(scores, columns=corpus.classes if zero_shot else labels)


@lru_cache(1)
def _pipeline(model: Pretrained, task: str, device: str) -> Any:
    library = import_extra("transformers", "text")
    made = model.load(partial(library.pipeline, task), device=device, dtype=model.dtype(device))
    if "image" not in task:
        made.tokenizer.model_max_length = min(made.tokenizer.model_max_length, MAX_TOKENS)
    return made


def _ask(question: tuple[Any, ...], contents: list[bytes]) -> np.ndarray:
    model, task, device, labels, options = question
    batch = [open_image(one) if "image" in task else one.decode() or " " for one in contents]
    with ONE_AT_A_TIME:
        answers = _pipeline(model, task, device)(batch, batch_size=16, **options)
    scores = [
        dict(zip(answer["labels"], answer["scores"], strict=True))
        if isinstance(answer, dict)
        else {entry["label"]: entry["score"] for entry in answer}
        for answer in answers
    ]
    return np.array([[score[label] for label in labels] for score in scores])
