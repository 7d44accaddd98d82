"""The one fit, a function per stage. Kedro's nodes call the functions, and the estimator, the
comparison and the benchmarks call them through `Fit`.

A positional argument is named after its entry in the catalog, and a keyword-only argument after its
parameter.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from labelquorum.baselines.methods import train_classifier
from labelquorum.common.geometry import sample_rows
from labelquorum.correction.ccnc import CcncSettings
from labelquorum.correction.idnc import IdncSettings, correct_instance_noise
from labelquorum.data.items import Items
from labelquorum.data.names import as_texts
from labelquorum.data.opinions import Opinions, is_unnamed
from labelquorum.data.votes import Quorum, Votes
from labelquorum.encoders.featurizer import Embedding, Featurizer, fit_featurizer
from labelquorum.encoders.graph import FittedGraph
from labelquorum.errors import InputError
from labelquorum.model import Model
from labelquorum.nn.classifier import Classifier
from labelquorum.nn.devices import resolve_device
from labelquorum.parameters import Parameters
from labelquorum.sources.infer import collect_votes
from labelquorum.sources.plan import choose_sources, wanted_views
from labelquorum.storage.runs import Runs
from labelquorum.uncertainty.drift import Reference
from labelquorum.uncertainty.prediction import Prediction, guarantee
from labelquorum.verdict.calibrate import calibrations, predict_run
from labelquorum.verdict.cluster_names import keep_names
from labelquorum.verdict.verdict import Verdict, conclude

COMPARED_ROWS = 5000  # on which two models' clusters are matched
REFERENCE_ROWS = 20_000  # that describe the fitted data, for drift
SHARED = ("featurizer", "embedding", "quorum")  # by fits that differ only in their training


def embed(
    items: Items,
    opinions: Opinions,
    *,
    encoder: str | None,
    sources: list[str],
    seed: int,
    device: str,
    overwrite: bool = False,
) -> tuple[Featurizer, Embedding]:
    """Turn the items into features. With `overwrite`, those may take the vectors' memory."""
    views = wanted_views(choose_sources(sources, items, opinions), opinions)
    device = resolve_device(device)
    return fit_featurizer(items, encoder, **views, overwrite=overwrite, seed=seed, device=device)


def infer_labels(
    items: Items,
    embedding: Embedding,
    opinions: Opinions,
    *,
    sources: list[str],
    unknown_votes: str,
    seed: int,
    device: str,
) -> Quorum:
    """Collect every source's votes, in one set of classes."""
    device = resolve_device(device)
    return collect_votes(items, embedding, opinions, sources, unknown_votes, seed, device)


def idnc(
    embedding: Embedding, quorum: Quorum, *, idnc: IdncSettings, seed: int, device: str
) -> tuple[Votes, pd.DataFrame]:
    """Correct the noise that depends on the item."""
    device = resolve_device(device)
    return correct_instance_noise(embedding.features, quorum.trusted, idnc, seed, device)


def ccnc(
    items: Items,
    embedding: Embedding,
    corrected_votes: Votes,
    opinions: Opinions,
    *,
    method: str,
    ccnc: CcncSettings,
    seed: int,
    device: str,
) -> tuple[Classifier, dict[str, Any], pd.DataFrame]:
    """Train the classifier through the noise that depends on the class."""
    device = resolve_device(device)
    evidence = opinions.evidence(corrected_votes, items.held_out)
    classifier, gamma, curves = train_classifier(
        embedding.features, evidence, ccnc, seed, device, method
    )
    training = {"method": method, "kernel": device.partition(":")[0], "gamma": gamma}
    return classifier, training, curves


def name_clusters(
    items: Items,
    embedding: Embedding,
    classifier: Classifier,
    opinions: Opinions,
    *,
    out: str,
    device: str,
) -> list[str]:
    """Name the classes. Clusters keep their names from the last run in `out`, where they match."""
    classes = opinions.classes
    has_labels = opinions.evidence(opinions.votes, items.held_out).tally().any(0)
    free = np.array([is_unnamed(name) for name in classes]) & ~has_labels
    place = Runs(out).latest("model") if free.any() else None
    if place is None:
        return classes
    rows = items.visible[sample_rows(len(items.visible), COMPARED_ROWS)]
    try:
        earlier, device = Model.load(place), resolve_device(device)
        if items.edges is None:
            features = earlier.featurizer(items.take(rows), device)
        else:
            links = as_texts(items.ids).to_numpy()[np.transpose(items.edges.nonzero())]
            features = earlier.features(replace(items, edges=None), items.ids, links, device)[rows]
    except InputError:  # it was fitted on another kind of data
        return classes
    before = earlier.classifier.probabilities(features).argmax(1)
    labels = classifier.probabilities(embedding.features[rows]).argmax(1)
    return keep_names(classes, free, labels, earlier.classes, before)


def label(
    items: Items,
    embedding: Embedding,
    featurizer: Featurizer,
    classifier: Classifier,
    class_names: list[str],
    quorum: Quorum,
    opinions: Opinions,
    *,
    method: str,
) -> tuple[Model, Verdict]:
    """Give every item its final probabilities, and build the model for new items."""
    held_out, features = items.held_out, embedding.features
    predicted, candidates = classifier.probabilities(features), opinions.fitted_candidates(held_out)
    verdict = conclude(method, predicted, quorum, opinions.gold, candidates)
    model = Model(
        class_names, featurizer, classifier, opinions.rules, verdict.witnesses, None, items.columns
    )

    def as_new(rows: np.ndarray) -> np.ndarray:
        return model.from_features(features[rows], items.take(rows))

    if model.rules:
        verdict.probabilities[held_out] = as_new(np.flatnonzero(held_out))
    rows = np.flatnonzero(~held_out)[sample_rows(int((~held_out).sum()), REFERENCE_ROWS)]
    model = replace(model, reference=Reference.of(features[rows], as_new(rows)))
    if items.edges is not None:
        own = features[:, : embedding.n_own] / featurizer.gain
        graph = FittedGraph(as_texts(items.ids).tolist(), own, items.edges, items.has_attributes)
        model = replace(model, graph=graph)
    return model, verdict


def calibrate(
    items: Items,
    embedding: Embedding,
    opinions: Opinions,
    corrected_votes: Votes,
    uncalibrated_model: Model,
    verdict: Verdict,
    *,
    coverage: float,
    per_class: bool,
    method: str,
    ccnc: CcncSettings,
    seed: int,
    device: str,
) -> tuple[Model, Prediction, dict[str, Any]]:
    """Turn labels that did not train into prediction sets and calibrated confidence."""
    model, held_out = uncalibrated_model, items.held_out
    opinions = opinions.renamed(model.classes)
    evidence = opinions.evidence(corrected_votes, held_out)

    def as_new(rows: np.ndarray) -> np.ndarray:
        classifier, rest = model.classifier, evidence.without(rows)
        if evidence.fitted[rows].any() and rest.tally().any():
            classifier, _, _ = train_classifier(
                embedding.features, rest, ccnc, seed, resolve_device(device), method
            )
        twin = replace(model, classifier=classifier)
        return twin.from_features(embedding.features[rows], items.take(rows))

    fitted, new = calibrations(verdict.probabilities, opinions, held_out, as_new)
    return (
        replace(model, calibration=new),
        predict_run(verdict.probabilities, opinions, held_out, fitted, new, coverage, per_class),
        guarantee(len(model.classes), coverage, per_class, fitted=fitted, new=new),
    )


@dataclass(frozen=True)
class Stage:
    function: Callable[..., Any]
    outputs: list[str]

    @property
    def inputs(self) -> list[str]:
        """The names of the results that it takes."""
        return inspect.getfullargspec(self.function).args

    @property
    def parameters(self) -> list[str]:
        names = inspect.getfullargspec(self.function).kwonlyargs
        return [name for name in names if name in Parameters.model_fields]

    def run(self, inputs: Mapping[str, Any], parameters: Parameters, **more: Any) -> dict[str, Any]:
        """Return its results by name."""
        settings = {name: getattr(parameters, name) for name in self.parameters}
        results = self.function(**inputs, **settings, **more)
        return dict(zip(self.outputs, results if self.outputs[1:] else [results], strict=True))


STAGES = {
    "embed": Stage(embed, ["featurizer", "embedding"]),
    "infer_labels": Stage(infer_labels, ["quorum"]),
    "idnc": Stage(idnc, ["corrected_votes", "idnc_curves"]),
    "ccnc": Stage(ccnc, ["classifier", "training", "ccnc_curves"]),
    "name_clusters": Stage(name_clusters, ["class_names"]),
    "label": Stage(label, ["uncalibrated_model", "verdict"]),
    "calibrate": Stage(calibrate, ["model", "prediction", "guarantee"]),
}


class Fit:
    """A fit in memory. `fit["model"]` runs the stages that lead to that result, each only once.

    `results` are those that are known already, such as an embedding that several fits share.
    """

    def __init__(
        self, parameters: Parameters, items: Items, opinions: Opinions, **results: Any
    ) -> None:
        self.parameters = parameters
        # With no `out` there is no earlier run, whose cluster names could be kept.
        self.results = {"items": items, "opinions": opinions, "class_names": opinions.classes}
        self.results |= results

    def __getitem__(self, name: str) -> Any:
        if name not in self.results:
            (stage,) = [stage for stage in STAGES.values() if name in stage.outputs]
            inputs = {needed: self[needed] for needed in stage.inputs}
            self.results |= stage.run(inputs, self.parameters)
        return self.results[name]

    def variant(
        self, parameters: Parameters, keep: Iterable[str] = SHARED, **results: Any
    ) -> "Fit":
        """Return a fit with other parameters, which takes over the results in `keep`."""
        kept = {name: self[name] for name in keep}
        return Fit(parameters, self["items"], self["opinions"], **kept | results)
