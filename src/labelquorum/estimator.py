"""The scikit-learn face of the pipeline."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from labelquorum.correction.ccnc import train_classifier
from labelquorum.correction.idnc import correct_instance_noise
from labelquorum.correction.verdict import reach_verdict
from labelquorum.data.items import Items, as_edges, as_vectors
from labelquorum.data.opinions import (
    NO_GOLD,
    NO_VOTES,
    class_indices,
    drop_abstentions,
    gather_opinions,
    long_form,
)
from labelquorum.data.tables import spell, spelled, unified
from labelquorum.encoders.featurizer import embed
from labelquorum.errors import InputError, refuse
from labelquorum.evaluation.tables import sources_table
from labelquorum.model import Model
from labelquorum.parameters import parse_parameters
from labelquorum.sources.infer import infer_labels
from labelquorum.sources.plan import choose_sources, wanted_views
from labelquorum.training import resolve_device


class QuorumClassifier(ClassifierMixin, BaseEstimator):
    """Learns labels and a classifier from unreliable votes, or from none.

    Parameters
    ----------
    classes : a count, a list of names, or a mapping from names to descriptions. By default, the
        labels in the votes and the gold.
    sources, encoder, abstain, unknown_votes, device : as the pipeline's parameters.
    idnc, ccnc : mappings of the settings to change.
    random_state : int, RandomState or None.

    Attributes
    ----------
    classes_ : (C,) the labels, as they were given; 0 to C - 1 for unnamed clusters.
    labels_ : (N,) each fitted item's label, which draws on its votes and gold too.
    label_distributions_ : (N, C) the probabilities behind `labels_`.
    sources_ : DataFrame with a row per source, as `sources.csv`.
    model_ : the fitted `Model`.
    """

    def __init__(
        self,
        classes: Any = None,
        *,
        sources: str | Sequence[str] = "default",
        encoder: str | None = None,
        abstain: Any = None,
        unknown_votes: str = "error",
        idnc: Mapping[str, Any] | None = None,
        ccnc: Mapping[str, Any] | None = None,
        device: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.classes = classes
        self.sources = sources
        self.encoder = encoder
        self.abstain = abstain
        self.unknown_votes = unknown_votes
        self.idnc = idnc
        self.ccnc = ccnc
        self.device = device
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any = None, *, gold: Any = None, edges: Any = None
    ) -> "QuorumClassifier":
        """Fit on X, (N, D) features or N texts.

        `y` holds the votes: (N,), (N, M), or a long DataFrame of task, worker and label, where a
        task is a value of X's index or else a row number. `gold` is (N,). In both, None, NaN and -1
        mean no label. `edges` is (E, 2) row numbers, or a sparse (N, N) adjacency matrix.
        """
        settings = self.get_params() | {"idnc": self.idnc or {}, "ccnc": self.ccnc or {}}
        seed = settings.pop("random_state")
        seed = (
            seed if isinstance(seed, int | np.integer) else check_random_state(seed).randint(2**31)
        )
        counted = self.classes is None or isinstance(self.classes, int | np.integer | str)
        given = [] if counted else list(self.classes)
        options = parse_parameters(
            settings
            | {"seed": seed, "classes": self.classes if counted else list(map(spell, given))}
        )
        seed, device, declared = options.seed, resolve_device(options.device), options.classes
        if isinstance(declared, str):
            raise InputError("classes must be a count, a list or a mapping")
        if y is None and gold is None and declared is None:
            raise InputError(
                "QuorumClassifier requires y to be passed, but the target y is None: set classes"
            )

        items = self._items(X, edges, reset=True)
        index = X.index if isinstance(X, pd.DataFrame | pd.Series) else pd.RangeIndex(len(items))
        names = declared if isinstance(declared, list) else []
        votes, golden = NO_VOTES, NO_GOLD
        if y is not None:
            votes = drop_abstentions(_vote_rows(y, index, given), options.abstain, names, "y")
        if gold is not None:
            golden = drop_abstentions(
                _vote_rows(gold, index, given), ["-1"] * ("-1" not in names), names, "gold"
            )
        descriptions = list(self.classes.values()) if isinstance(self.classes, Mapping) else names
        opinions = gather_opinions(
            index,
            items.held_out,
            declared,
            votes,
            golden.assign(use="train"),
            descriptions=descriptions if items.texts is not None and names else None,
            unknown_votes=options.unknown_votes,
            where="y",
        )

        views = wanted_views(choose_sources(options.sources, items, opinions), opinions)
        featurizer, embedding = embed(items, options.encoder, **views, seed=seed, device=device)
        quorum = infer_labels(
            items, embedding, opinions, options.sources, options.unknown_votes, seed, device
        )
        corrected, _ = correct_instance_noise(
            embedding.features, quorum.trusted, options.idnc, seed, device
        )
        classifier, gamma, _ = train_classifier(
            embedding.features, corrected, options.ccnc, opinions.gold, seed, device
        )
        verdict = reach_verdict(classifier.probabilities(embedding.features), quorum, opinions.gold)

        self.model_ = Model(opinions.classes, featurizer, classifier, [])
        self.classes_ = (
            _as_given(opinions.classes, given)
            if opinions.named
            else np.arange(len(opinions.classes))
        )
        self.label_distributions_ = verdict.probabilities
        self.labels_ = self.classes_[verdict.probabilities.argmax(1)]
        self.sources_ = sources_table(
            quorum, dict(zip(corrected.names, gamma, strict=True)), verdict, len(items)
        )
        return self

    def predict_proba(self, X: Any, *, edges: Any = None) -> np.ndarray:
        """(N, C), in the order of `classes_`."""
        check_is_fitted(self)
        return self.model_.probabilities(
            self._items(X, edges, reset=False), resolve_device(self.device)
        )

    def predict(self, X: Any, *, edges: Any = None) -> np.ndarray:
        best = self.predict_proba(X, edges=edges).argmax(1)
        return self.classes_[best]

    def _items(self, X: Any, edges: Any, reset: bool) -> Items:
        texts = vectors = None
        if (
            isinstance(X, list | tuple | pd.Series | np.ndarray)
            and getattr(X, "ndim", 1) == 1
            and any(isinstance(x, str) for x in X)
        ):
            texts = pd.Series(X, dtype="string").fillna("").tolist()
        else:
            X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=np.float32)
            vectors = as_vectors(X, "X", range(X.shape[0]))
        n_items = len(texts) if texts is not None else X.shape[0]
        if edges is not None:
            pairs = np.transpose(edges.nonzero()) if sp.issparse(edges) else np.asarray(edges)
            if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iu":
                raise InputError(
                    f"edges must be sparse, or (E, 2) integers, not {pairs.dtype} {pairs.shape}"
                )
            refuse(pairs[(pairs < 0) | (pairs >= n_items)], "edges", "values are no row of X")
            edges = as_edges(pairs, n_items)
        return Items(np.zeros(n_items, bool), texts, None, vectors, edges)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _vote_rows(y: Any, index: pd.Index, seen: list[Any]) -> Iterable[pd.DataFrame]:
    """Votes in any accepted form as rows of item, source and label. Adds their labels to `seen`."""
    frame = pd.DataFrame(
        y if isinstance(y, list | pd.Series | pd.DataFrame) else np.asarray(y), copy=False
    )
    long = frame.rename(columns={"id": "task", "source": "worker"})
    is_long = {"task", "worker", "label"} <= set(long.columns)
    for _, column in (long[["label"]] if is_long else frame).items():
        labels = column.drop_duplicates().dropna()
        if labels.dtype.kind == "f" and not all(label.is_integer() for label in labels):
            raise InputError("Unknown label type: continuous or infinite values are not classes")
        seen += labels.tolist()
    if not is_long:
        if len(frame) != len(index):
            raise InputError(f"there are {len(frame)} rows of labels for {len(index)} samples")
        return long_form(frame, np.arange(len(index)))
    tasks = pd.Index(spelled(index.to_series()))
    refuse(tasks[tasks.duplicated()], "X", "values occur more than once in the index")
    rows = tasks.get_indexer(spelled(long.task))
    refuse(long.task[rows < 0].unique(), "y", "tasks are no row of X")
    return [
        long.filter(["probability"]).assign(
            item=rows, source=unified(long.worker), label=spelled(long.label)
        )
    ]


def _as_given(classes: list[str], labels: list[Any]) -> np.ndarray:
    """Each class as the value that the user first wrote for it, so that integers stay integers."""
    places = class_indices(spelled(pd.Series(labels, dtype=object)), classes)
    given = dict(zip(places[::-1], labels[::-1], strict=True))
    return np.array(
        [
            given.get(place, int(name) if name.isdecimal() else name)
            for place, name in enumerate(classes)
        ]
    )
