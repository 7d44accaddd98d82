"""The scikit-learn face of the pipeline."""

import warnings
from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from labelquorum.data.items import Items, as_vectors
from labelquorum.data.names import as_text
from labelquorum.data.opinions import known_classes
from labelquorum.errors import InputError
from labelquorum.nn.devices import resolve_device
from labelquorum.parameters import parse_parameters
from labelquorum.readers.arrays import as_given, candidate_rows, edge_matrix, gold_rows, vote_rows
from labelquorum.readers.candidates import encode_candidates
from labelquorum.readers.labels import NO_GOLD, NO_VOTES, drop_abstentions, gather_opinions
from labelquorum.reporting.tables import sources_table
from labelquorum.stages import Fit
from labelquorum.uncertainty.conformal import Calibration
from labelquorum.uncertainty.prediction import explain, guarantee


class QuorumClassifier(ClassifierMixin, BaseEstimator):
    """Learns labels and a classifier from unreliable votes, or from none.

    Parameters
    ----------
    classes : a count, a list of names, or a mapping from names to descriptions. By default, the
        labels in the votes and the gold.
    method, sources, encoder, abstain, unknown_votes, device : as the pipeline's parameters.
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
        method: str = "quorum",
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
        self.method = method
        self.sources = sources
        self.encoder = encoder
        self.abstain = abstain
        self.unknown_votes = unknown_votes
        self.idnc = idnc
        self.ccnc = ccnc
        self.device = device
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any = None, *, gold: Any = None, candidates: Any = None, edges: Any = None
    ) -> "QuorumClassifier":
        """Fit on X, (N, D) features or N texts.

        `y` holds the votes: (N,), (N, M), or a long DataFrame of task, worker and label, where a
        task is a value of X's index or else a row number. `gold` is (N,). In both, None, NaN and -1
        mean no label. `candidates` is a collection of labels per item, an (N, C) matrix of marks or
        possibility degrees, a DataFrame like the pipeline's table, or a `Credal` batch. `edges` is
        (E, 2) row numbers, or a sparse (N, N) adjacency matrix.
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
            | {"seed": seed, "classes": self.classes if counted else list(map(as_text, given))}
        )
        declared = options.classes
        if isinstance(declared, str):
            raise InputError("classes must be a count, a list or a mapping")
        if all(labels is None for labels in (y, gold, candidates, declared)):
            raise InputError(
                "QuorumClassifier requires y to be passed, but the target y is None: set classes"
            )

        items = self._items(X, edges, reset=True)
        index, names = _index(X, items), declared if isinstance(declared, list) else []
        votes = NO_VOTES
        if y is not None:
            votes = drop_abstentions(vote_rows(y, index, given), options.abstain, names, "y")
        descriptions = list(self.classes.values()) if isinstance(self.classes, Mapping) else names
        opinions = gather_opinions(
            index,
            items.held_out,
            declared,
            votes,
            NO_GOLD if gold is None else gold_rows(gold, index, given, names),
            candidates=(
                NO_GOLD if candidates is None else candidate_rows(candidates, index, given, names)
            ),
            descriptions=descriptions if items.texts is not None and names else None,
            unknown_votes=options.unknown_votes,
            where="y",
        )

        fit = Fit(options, items, opinions)
        self.model_, verdict = fit["model"], fit["verdict"]
        self.classes_ = (
            as_given(opinions.classes, given)
            if opinions.named
            else np.arange(len(opinions.classes))
        )
        self.label_distributions_ = verdict.probabilities
        self.labels_ = self.classes_[verdict.probabilities.argmax(1)]
        self.sources_ = sources_table(
            fit["quorum"], fit["training"]["gamma"], verdict, opinions.classes, len(items)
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

    def calibrate(
        self, X: Any, y: Any = None, *, candidates: Any = None, edges: Any = None
    ) -> "QuorumClassifier":
        """Calibrate on items drawn at random that `fit` has not seen, by their gold `y` or else by
        their `candidates`. Rows with no label are skipped. No label or probability changes."""
        if (y is None) == (candidates is None):
            raise InputError("calibrate takes either y or candidates")
        probabilities, classes = (
            self.predict_proba(X, edges=edges),
            [str(as_text(c)) for c in self.classes_],
        )
        index, given = _index(X, probabilities), list(self.classes_)
        rows = (
            candidate_rows(candidates, index, given, classes)
            if y is None
            else gold_rows(y, index, given, classes)
        )
        item, labels = rows.item.to_numpy(np.int64), known_classes(rows.label, classes, "calibrate")
        if y is None:
            sets = encode_candidates(rows.assign(label=labels), len(classes), index, "candidates")
            item, labels = sets.item, sets.labels().support().numpy()
        self.model_ = replace(self.model_, calibration=Calibration.of(probabilities[item], labels))
        return self

    def predict_set(
        self, X: Any, coverage: float = 0.9, *, per_class: bool = False, edges: Any = None
    ) -> np.ndarray:
        """(N, C) boolean sets, none empty, that hold the true label at the rate `coverage`."""
        calibration, coverage = (
            self._calibration(),
            parse_parameters({"coverage": coverage}).coverage,
        )
        promised = guarantee(len(self.classes_), coverage, per_class, new=calibration)
        if promised["items"]["new"]["labels"] < promised["labels_needed"]:
            warnings.warn(explain(promised)[0], stacklevel=2)
        return calibration.sets(self.predict_proba(X, edges=edges), coverage, per_class)

    def predict_confidence(self, X: Any, *, edges: Any = None) -> np.ndarray:
        """(N, 3) the chance that `predict` is right, with a lower and an upper bound."""
        if not (calibration := self._calibration()).has_gold:
            raise InputError("candidates cannot calibrate confidence: call calibrate with gold")
        return calibration.confidences(self.predict_proba(X, edges=edges))

    def _calibration(self) -> Calibration:
        check_is_fitted(self)
        if self.model_.calibration is None:
            raise NotFittedError("nothing is calibrated: call calibrate(X_gold, y_gold) first")
        return self.model_.calibration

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
        graph = None if edges is None else edge_matrix(edges, n_items)
        return Items(np.zeros(n_items, bool), texts, None, vectors, graph)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _index(X: Any, rows: Sized) -> pd.Index:
    return X.index if isinstance(X, pd.DataFrame | pd.Series) else pd.RangeIndex(len(rows))
