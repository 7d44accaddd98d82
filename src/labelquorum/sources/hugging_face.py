"""A Hugging Face classifier or zero-shot model as a source, for texts or images."""

import json
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from labelquorum.data.names import as_texts, class_key
from labelquorum.data.opinions import class_indices
from labelquorum.encoders.pretrained import ONE_AT_A_TIME, Pretrained
from labelquorum.errors import InputError, import_extra
from labelquorum.nn.devices import own_device
from labelquorum.readers.images import content_of, open_image
from labelquorum.sources.corpus import Corpus
from labelquorum.storage.cache import cached

MAX_TOKENS = 256


def hugging_face(name: str, corpus: Corpus) -> pd.DataFrame:
    """Ask the model of that name or folder, as it is now."""
    return ask_pretrained(Pretrained.find(name, "hf"), corpus)


def ask_pretrained(model: Pretrained, corpus: Corpus) -> pd.DataFrame:
    """Ask a model. A classifier votes in its own labels. An NLI or CLIP model chooses among the
    descriptions."""
    inputs: list[Any] | None = corpus.texts or corpus.images
    if inputs is None:
        raise InputError(f"source hf:{model.name} needs texts or images")
    config = model.load(import_extra("transformers", "text").AutoConfig.from_pretrained)
    labels = [config.id2label[index] for index in range(config.num_labels)]
    zero_shot = hasattr(config, "text_config") or any("entail" in label.lower() for label in labels)
    if zero_shot and not corpus.descriptions:
        raise InputError(f"source hf:{model.name} is a zero-shot model, so classes must be names")
    if zero_shot:
        labels = corpus.descriptions or []
        task = "zero-shot-classification" if corpus.texts else "zero-shot-image-classification"
        options: dict[str, Any] = {"candidate_labels": labels}
    elif config.problem_type == "regression":
        raise InputError(
            f"source hf:{model.name} gives numbers and no classes, as its problem_type is "
            "regression. Turn its output into classes in a function of your own."
        )
    else:
        task = "text-classification" if corpus.texts else "image-classification"
        options = {"top_k": len(labels)} | ({"truncation": True} if corpus.texts else {})

    key = json.dumps([task, model.revision, labels])
    question = (model, task, corpus.device, labels, options)
    content = str.encode if corpus.texts else content_of
    scores = cached(key, inputs, content, _ask, question, f"asking {model.name}", 64)
    if zero_shot:
        return pd.DataFrame(scores, columns=corpus.classes)
    if config.problem_type == "multi_label_classification" or len(labels) == 1:
        return one_of(pd.DataFrame(scores, columns=labels), corpus.classes)
    return pd.DataFrame(scores, columns=labels)


def one_of(chances: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    """Turn the chance that each label applies, judged by itself, into a vote for one of them.

    Given that at most one applies, each is as likely as its odds, and "none of them" as odds of 1.
    That is a vote for the one class that the model has no label for. If there is no such class, an
    item to which no label applies gets no vote.
    """
    places = class_indices(as_texts(chances.columns.to_series()), classes)
    is_class = places >= 0
    if len(places) == 1 and not is_class.any():
        is_binary = sorted(map(class_key, classes)) == ["0", "1"]
        names = ["0", "1"] if is_binary else [f"not {chances.columns[0]}", chances.columns[0]]
        return pd.DataFrame(np.hstack([1 - chances, chances]), columns=names)
    odds = chances / (1 - chances).clip(lower=1e-7)
    odds.loc[(odds.loc[:, is_class] > 1).any(axis=1), ~is_class] = 0  # it hides no class
    unlabelled = np.delete(classes, places[is_class])
    if len(unlabelled) == 1:
        return odds.assign(**{unlabelled[0]: 1.0})
    return odds.mul((odds > 1).any(axis=1), axis=0)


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
        answers = _pipeline(model, task, own_device(device))(batch, batch_size=16, **options)
    scores = [
        dict(zip(answer["labels"], answer["scores"], strict=True))
        if isinstance(answer, dict)
        else {entry["label"]: entry["score"] for entry in answer}
        for answer in answers
    ]
    return np.array([[score[label] for label in labels] for score in scores])
