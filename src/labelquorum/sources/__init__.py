"""The inferred sources. Each is a function from a `Corpus` to one opinion per item:

- cluster numbers (N,), where -1 abstains, or memberships (N, K), which get aligned;
- class names (N,), where None abstains, or a DataFrame of probabilities with a column per class.
"""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from labelquorum.errors import InputError, check_choice
from labelquorum.sources import (
    batm,
    communities,
    contrastive,
    heads,
    infomax,
    kmeans,
    lda,
    mixture,
    names,
    nvdm,
    spectral,
    trees,
    tsne,
    words,
)
from labelquorum.sources.corpus import Corpus
from labelquorum.sources.hugging_face import hugging_face
from labelquorum.sources.llm import is_language_model, model_and_prompt


@dataclass(frozen=True)
class Source:
    vote: Callable[[Corpus], Any]
    needs: str | None = None  # "texts", "a graph" or "texts and class names"
    clusters: bool = True  # False for those that may answer in class names, and so run first
    second_view: bool = False


SOURCES = {
    "contrastive": Source(contrastive.contrastive),
    "kmeans": Source(kmeans.kmeans),
    "mixture": Source(mixture.mixture),
    "spectral": Source(spectral.spectral),
    "tsne": Source(tsne.tsne),
    "communities": Source(communities.communities),
    "agglomeration": Source(trees.agglomeration),
    "ward": Source(trees.ward),
    "density": Source(trees.density),
    "words": Source(words.words, "texts"),
    "lda": Source(lda.lda, "texts"),
    "nvdm": Source(nvdm.nvdm, "texts"),
    "batm": Source(batm.batm, "texts"),
    "names": Source(names.names, "texts and class names", clusters=False),
    "cc": Source(heads.cc, second_view=True),
    "scan": Source(heads.scan, second_view=True),
    "spice": Source(heads.spice, second_view=True),
    "ssgc": Source(kmeans.kmeans, "a graph"),
    "dgi": Source(infomax.dgi, "a graph"),
    "infoclust": Source(infomax.infoclust, "a graph"),
}

# Names that stand for a set of sources, by kind of input.
SETS: dict[str, dict[str, list[str]]] = {
    "none": {},
    "default": {
        "vectors": ["contrastive", "mixture", "spectral", "tsne"],
        "images": ["contrastive", "mixture", "spectral", "tsne"],
        "texts": ["contrastive", "kmeans", "words"],
        "graph": ["contrastive", "mixture", "spectral", "ssgc"],
    },
    "paper": {
        "vectors": ["cc", "scan", "spice"],
        "images": ["cc", "scan", "spice"],
        "texts": ["lda", "nvdm", "batm"],
        "graph": ["dgi", "ssgc", "infoclust"],
    },
}


def find_source(name: str) -> Source:
    """Find a source by its name, as `hf:MODEL`, or by the import path `package.module:function`."""
    if name in SOURCES:
        return SOURCES[name]
    if name.startswith("hf:"):
        return Source(partial(hugging_face, name.removeprefix("hf:")), clusters=False)
    if not {":", "."} & set(name):
        check_choice("source", name, [*SETS, *SOURCES])
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"source {name!r} cannot be imported: {error}") from error
    if not callable(function):
        raise InputError(f"source {name!r} is not a function")
    return Source(function, clusters=False)


def must_be_named(name: str) -> bool:
    """Tell whether a source is a function or a language model, which no stored file may run."""
    return name not in SOURCES and name not in SETS and not name.startswith("hf:")


def is_users_function(name: str) -> bool:
    return must_be_named(name) and not is_language_model(name)


def check_source_names(wanted: list[str]) -> None:
    for name in wanted:
        if is_language_model(name):
            model_and_prompt(name)
        elif name not in SETS:
            find_source(name)
