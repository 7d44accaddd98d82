"""The scikit-learn face of the fit."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike, fspath
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from labelquorum.common.renumbering import renumbering_of
from labelquorum.data.items import Items
from labelquorum.data.names import as_text, class_key
from labelquorum.data.opinions import class_indices, known_classes
from labelquorum.errors import InputError
from labelquorum.model import Model
from labelquorum.nn.devices import resolve_device
from labelquorum.parameters import Parameters, parse_parameters
from labelquorum.readers.abstentions import abstention_keys
from labelquorum.readers.arrays import Arguments, items_frame
from labelquorum.readers.candidates import encode_candidates
from labelquorum.readers.folder import Folder
from labelquorum.readers.gold import read_gold
from labelquorum.readers.items import read_items, read_part
from labelquorum.readers.labelled import read_candidates
from labelquorum.readers.opinions import read_opinions
from labelquorum.readers.options import InputOptions
from labelquorum.readers.rules import parse_rules
from labelquorum.readers.votes import read_votes
from labelquorum.readers.written import as_array, as_written, written_labels
from labelquorum.reporting.tables import sources_table
from labelquorum.scoring.asking import check_named, for_sources, probabilities_of, recalibrated
from labelquorum.scoring.saved import EstimatorState, load_state, save_estimator
from labelquorum.sources.count import explain_counts
from labelquorum.sources.llm import is_language_model
from labelquorum.sources.llm.chat import explain_usage
from labelquorum.stages import Fit
from labelquorum.uncertainty.acceptance import acceptance, accepted_labels, explain_acceptance
from labelquorum.uncertainty.conformal import Calibration
from labelquorum.uncertainty.prediction import explain, guarantee
from labelquorum.verdict.decisions import Decisions
from labelquorum.verdict.verdict import with_certainties

OPTIONAL_ATTRIBUTES = {"n_features_in_", "feature_names_in_", "accepted_", "review_"}


class QuorumClassifier(ClassifierMixin, BaseEstimator):
    """Learns labels and a classifier from unreliable votes, or from none.

    Parameters
    ----------
    classes : a count, "auto", a list of names, or a mapping from names to descriptions. By default,
        the labels in the votes, the rules and the gold, and "auto" if there are none.
    other : the label of a class for the items that fit no other.
    rules : the path of a YAML file, or a list of mappings with the same fields.
    text, columns : the columns of a DataFrame that are its text and its features.
    method, sources, encoder, abstain, unknown_votes, holdout, accept, review, device : as in
        the command.
    idnc, ccnc, llm : mappings of the settings to change.
    random_state : int, RandomState or None.

    Attributes
    ----------
    classes_ : (C,) the labels as they were given, sorted; 0 to C - 1 for unnamed clusters.
    labels_ : (N,) each fitted item's label, which draws on its votes and gold too.
    label_distributions_ : (N, C) the probabilities behind `labels_`.
    accepted_ : (N,) with `accept`, whether each of `labels_` can be used unseen.
    review_ : with `review`, a DataFrame of the items to label next. Filled in, it is `gold`.
    shares_ : DataFrame with each class's `share`, `share_lower` and `share_upper`.
    sources_ : DataFrame with a row per source, as `sources.csv`.
    notes_ : sentences on how the input was read, such as the role of each column.
    model_ : the fitted `Model`.
    """

    model_: Model

    def __init__(
        self,
        classes: Any = None,
        *,
        other: Any = None,
        method: str = "quorum",
        sources: str | Sequence[str] = "default",
        encoder: str | None = None,
        rules: Any = None,
        text: str | Sequence[str] | None = None,
        columns: str | Sequence[str] | None = None,
        abstain: Any = None,
        unknown_votes: str = "error",
        holdout: float = 0.0,
        accept: float | None = None,
        review: int | None = None,
        idnc: Mapping[str, Any] | None = None,
        ccnc: Mapping[str, Any] | None = None,
        llm: Mapping[str, Any] | None = None,
        device: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.classes = classes
        self.other = other
        self.method = method
        self.sources = sources
        self.encoder = encoder
        self.rules = rules
        self.text = text
        self.columns = columns
        self.abstain = abstain
        self.unknown_votes = unknown_votes
        self.holdout = holdout
        self.accept = accept
        self.review = review
        self.idnc = idnc
        self.ccnc = ccnc
        self.llm = llm
        self.device = device
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any = None, *, gold: Any = None, candidates: Any = None, edges: Any = None
    ) -> Self:
        """Fit on X: (N, D) features, a DataFrame, N texts or N images.

        `y` holds the votes: (N,), (N, M), or a long frame of task, worker and label. `gold` is (N,)
        or a frame of id and label. In both, None, NaN and -1 mean no label. `gold` may also be the
        path of a file or of an out folder. `candidates` is a collection of labels per item, an
        (N, C) matrix of marks or possibility degrees, a frame, or a `Credal` batch. `edges` is
        (E, 2) row numbers, or a sparse (N, N) adjacency matrix.
        """
        parameters = self._parameters()
        if isinstance(gold, str | PathLike):
            parameters, gold = parameters.model_copy(update={"gold": [fspath(gold)]}), None
        renumbering = renumbering_of(QuorumClassifier)
        if renumbering:
            y = renumbering.inverse_transform(y)
        arguments = self._arguments(X, edges, fitting=True)
        arguments.add_labels(self._declared(), y, gold, candidates)
        if isinstance(self.classes, Mapping):
            arguments.add_descriptions(self.classes)
        folder = arguments.folder(parameters)
        if self.rules is not None and parameters.rules is None:
            folder.rules = parse_rules(self.rules, "rules")
        written = [*written_labels(folder, self._declared()), self.other]
        items = read_items(folder)

        fit = Fit(parameters, items, read_opinions(folder, items))
        opinions = fit["opinions"]
        folder.notes += explain_counts(opinions.stable_counts)
        self._adopt(fit["model"], as_written(opinions.classes, written))
        if renumbering:
            self.classes_ = self._column_numbers(renumbering.classes_, parameters.abstain)
        self._set_labels(with_certainties(fit["verdict"].probabilities, opinions.calibration, []))
        n_fitted = int((~items.held_out).sum())
        self.sources_ = sources_table(
            fit["quorum"], fit["training"]["gamma"], fit["verdict"], opinions.classes, n_fitted
        )
        self.notes_ = folder.notes + self.model_.featurizer.notes + explain_usage(fit["llm_usage"])
        self._decide(Decisions(fit["verdict"], opinions, items.held_out), parameters.accept)
        if parameters.review is not None:
            self.review_ = fit["review"].assign(id=arguments.ids(fit["review"]["id"]))
        return self

    def predict_proba(self, X: Any, *, edges: Any = None, sources: Any = None) -> np.ndarray:
        """Return (N, C) probabilities, in the order of `classes_`.

        The fit's `hf:` models vote, and so do the functions in the estimator's `sources`. A
        language model costs money, and is asked only if this call's `sources` names it again.
        """
        return self._probabilities(self._batch(X, edges), sources)[:, self._order]

    def predict(self, X: Any, *, edges: Any = None, sources: Any = None) -> np.ndarray:
        """Return the likeliest class of each item."""
        best = self.predict_proba(X, edges=edges, sources=sources).argmax(1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, edges: Any = None) -> float:
        """Return the accuracy on the items that `y` labels. `y` takes any form that `fit` takes.

        An item with several votes counts once, by the share of them that agree with `predict`.
        """
        folder = self._batch(X, edges, y=y)
        names, predicted = self._names(), self._probabilities(folder).argmax(1)
        votes, _ = read_votes(folder, None, names)
        if not len(votes):
            raise InputError("y holds no label to score by")
        agrees = class_indices(votes.label, names) == predicted[votes.item]
        weights = votes.reindex(columns=["probability"]).probability.fillna(1)
        right = (weights * agrees).groupby(votes.item).sum() / weights.groupby(votes.item).sum()
        by_item = None if sample_weight is None else np.asarray(sample_weight)[right.index]
        return float(np.average(right, weights=by_item))

    def calibrate(
        self, X: Any, y: Any = None, *, candidates: Any = None, edges: Any = None
    ) -> Self:
        """Calibrate on items drawn at random that `fit` has not seen, by their gold `y` or else by
        their `candidates`. Rows with no label are skipped. No label or probability changes."""
        if (y is None) == (candidates is None):
            raise InputError("calibrate takes either y or candidates")
        folder = self._batch(X, edges, gold=y, candidates=candidates)
        names, items = self._names(), self._items(folder)
        rows = read_candidates(folder, None) if y is None else read_gold(folder, None, names)
        item, labels = rows.item.to_numpy(np.int64), known_classes(rows.label, names, "calibrate")
        if y is None:
            indexed = rows.assign(label=labels)
            sets = encode_candidates(indexed, len(names), folder.ids.array, "candidates")
            item, labels = sets.item, sets.labels().support().numpy()
        device = resolve_device(self.device)
        self.model_ = recalibrated(self.model_, items, item, labels, self._unpaid_sources(), device)
        return self

    def predict_set(
        self, X: Any, coverage: float = 0.9, *, per_class: bool = False, edges: Any = None
    ) -> np.ndarray:
        """Return (N, C) boolean sets, none empty, that hold the true label at that `coverage`."""
        calibration = self._calibration()
        coverage = parse_parameters({"coverage": coverage}).coverage
        promised = guarantee(len(self.classes_), coverage, per_class, new=calibration)
        if promised["items"]["new"]["labels"] < promised["labels_needed"]:
            warnings.warn(explain(promised)[0], stacklevel=2)
        probabilities = self._probabilities(self._batch(X, edges))
        return calibration.sets(probabilities, coverage, per_class)[:, self._order]

    def predict_confidence(self, X: Any, *, edges: Any = None) -> np.ndarray:
        """Return (N, 3): the chance that `predict` is right, its lower and its upper bound."""
        calibration = self._calibration()
        if not calibration.has_gold:
            raise InputError("candidates cannot calibrate confidence: call calibrate with gold")
        return calibration.confidences(self._probabilities(self._batch(X, edges)))

    def predict_accepted(
        self, X: Any, accept: float | None = None, *, edges: Any = None
    ) -> np.ndarray:
        """Return (N,) whether each label of `predict` can be used unseen: with 90% confidence, the
        share `accept` of those is right. By default that is the estimator's own `accept`."""
        calibration = self._calibration()
        level = parse_parameters({"accept": self.accept if accept is None else accept}).accept
        if level is None:
            raise InputError("set accept, the share of the accepted labels that must be right")
        probabilities = self._probabilities(self._batch(X, edges))
        accepted = accepted_labels(calibration, probabilities, level, only_these=False)
        _warn_if_none_accepted(acceptance(level, new=(calibration, accepted)))
        return accepted

    def save(self, folder: str | PathLike[str]) -> None:
        """Write a folder that `load` and `labelquorum score --model` read. Nothing is pickled."""
        check_is_fitted(self)
        save_estimator(self.model_, EstimatorState.of(self, self._values), folder)

    @classmethod
    def load(cls, location: str | PathLike[str]) -> Self:
        """Return the estimator that `save` wrote, or one with the model in a run's `out`."""
        model, state = Model.load(fspath(location)), load_state(fspath(location))
        if state is None:
            state = EstimatorState({"classes": model.classes}, model.classes)
        estimator = cls(**state.arguments())
        estimator._adopt(model, as_array(state.classes))
        for name, value in state.attributes().items():
            setattr(estimator, name, value)
        if state.label_distributions is not None:
            estimator.labels_ = estimator.classes_[state.label_distributions.argmax(1)]
        return estimator

    def _declared(self) -> list[Any] | None:
        """Return the classes that were declared as a collection of values."""
        is_count_or_text = self.classes is None or isinstance(self.classes, int | np.integer | str)
        return None if is_count_or_text else list(self.classes)

    def _parameters(self) -> Parameters:
        values, declared = self.get_params(), self._declared()
        seed = values.pop("random_state")
        is_seed = isinstance(seed, int | np.integer)
        values["seed"] = seed if is_seed else check_random_state(seed).randint(2**31)
        if declared is not None:
            values["classes"] = [as_text(name) for name in declared]
        values["other"] = as_text(self.other)
        values["rules"] = fspath(self.rules) if isinstance(self.rules, str | PathLike) else None
        return parse_parameters({name: v for name, v in values.items() if v is not None})

    def _arguments(self, X: Any, edges: Any, fitting: bool) -> Arguments:
        """Take X as a table, or else as a matrix that scikit-learn checks."""
        if fitting:
            for name in OPTIONAL_ATTRIBUTES & set(vars(self)):
                delattr(self, name)
        names = getattr(self, "feature_names_in_", None)
        kind = None if fitting else self.model_.featurizer.kind
        frame = items_frame(X, kind, names)
        was_matrix = not fitting and not set(self.model_.columns) - {"id"}
        if frame is not None and was_matrix and len(frame.select_dtypes("number").columns):
            frame = None
        if frame is None:
            matrix = validate_data(self, X, reset=fitting, accept_sparse="csr", dtype=np.float32)
            return Arguments(X, pd.DataFrame(index=range(matrix.shape[0])), matrix, edges)
        if fitting and hasattr(X, "columns"):
            self.n_features_in_ = frame.shape[1]
            self.feature_names_in_ = frame.columns.astype(str).to_numpy(object)
        return Arguments(X, frame, None, edges)

    def _batch(self, X: Any, edges: Any, **labels: Any) -> Folder:
        check_is_fitted(self)
        arguments = self._arguments(X, edges, fitting=False)
        arguments.add_labels(self._values.tolist(), **labels)
        abstain = InputOptions(abstain=self.abstain).abstain or []
        votes = arguments.tables.get("votes")
        if votes is not None and votes.frame.shape[1] == 1:
            # One column may be the truth, in which a class never abstains.
            classes = set(map(class_key, self._names()))
            abstain = [value for value in abstain if class_key(value) not in classes]
        return arguments.folder(InputOptions(abstain=abstain or None), fitting=False)

    def _probabilities(self, folder: Folder, sources: Any = None) -> np.ndarray:
        """Return (N, C) in the model's own order of classes."""
        asked = parse_parameters({"sources": sources or "default", "llm": self.llm or {}})
        check_named(self.model_, asked.sources)
        named, device = [*self._unpaid_sources(), *asked.sources], resolve_device(self.device)
        return probabilities_of(self.model_, self._items(folder), named, asked.llm, device)

    def _unpaid_sources(self) -> list[str]:
        names = parse_parameters({"sources": self.sources or "default"}).sources
        return [name for name in names if not is_language_model(name)]

    def _items(self, folder: Folder) -> Items:
        items = read_part(folder, folder.items, folder.ids, 0, self.model_.columns)
        return replace(items, edges=folder.edges())

    def _adopt(self, model: Model, values: np.ndarray) -> None:
        """Take a model, with `values` for its classes. scikit-learn needs `classes_` sorted."""
        is_mixed = values.dtype == object
        self.model_, self._values = model, values
        self._order = np.argsort(values.astype(str) if is_mixed else values)
        self.classes_ = values[self._order]

    def _set_labels(self, probabilities: np.ndarray) -> None:
        self.label_distributions_ = probabilities[:, self._order]
        self.labels_ = self.classes_[np.argsort(self._order)[probabilities.argmax(1)]]

    def _decide(self, decisions: Decisions, accept: float | None) -> None:
        self.shares_ = pd.DataFrame(decisions.class_shares(), self._values).iloc[self._order]
        if accept:
            self.accepted_ = decisions.accepted(accept)
            _warn_if_none_accepted(decisions.acceptance(accept))

    def _names(self) -> list[str]:
        """Return the classes as the user writes them, as text and in the model's order."""
        return [str(as_text(value)) for value in self._values]

    def _column_numbers(self, seen: np.ndarray, abstain: list[str] | None) -> np.ndarray:
        """Return the column of each class in `cross_val_predict`'s result: its rank among the
        labels that are no abstention."""
        silent = abstention_keys(abstain, list(map(class_key, self._names())))
        labels = [value for value in seen if class_key(as_text(value) or "nan") not in silent]
        return np.searchsorted(np.union1d(labels, self.classes_), self.classes_)

    def _calibration(self) -> Calibration:
        check_is_fitted(self)
        calibration = for_sources(self.model_, self._unpaid_sources()).calibration
        if calibration is None:
            raise NotFittedError("nothing is calibrated: call calibrate(X_gold, y_gold) first")
        return calibration

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = False
        return tags


def _warn_if_none_accepted(found: dict[str, Any]) -> None:
    if found["items"] and found["accepted"] == found["answers"]:
        warnings.warn(" ".join(explain_acceptance(found)), stacklevel=3)
