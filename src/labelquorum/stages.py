"""The one fit, a function per stage. Kedro's nodes call the functions, and the estimator, the
comparison and the benchmarks call them through `Fit`.

A positional argument is named after its entry in the catalog, and a keyword-only argument after its
parameter.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from labelquorum.baselines.methods import train_classifier
from labelquorum.common.geometry import sample_rows
from labelquorum.correction.ccnc import CcncSettings
from labelquorum.correction.folds import Unseen, cross_fit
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
from labelquorum.nn.devices import resolve_device, training_device
from labelquorum.parameters import Parameters
from labelquorum.review.rows import next_review
from labelquorum.scoring.rehearsal import Rehearsal, calibrated
from labelquorum.sources.count import with_found_classes
from labelquorum.sources.infer import collect_votes
from labelquorum.sources.llm import LlmSettings
from labelquorum.sources.llm.fit import ask_language_models, check_language_models
from labelquorum.sources.plan import choose_sources, wanted_views
from labelquorum.sources.voters import with_voters
from labelquorum.storage.runs import Runs
from labelquorum.uncertainty.drift import FittedSample, Reference
from labelquorum.uncertainty.prediction import Prediction, guarantee
from labelquorum.verdict.calibrate import calibrating, predict_run
from labelquorum.verdict.cluster_names import keep_names
from labelquorum.verdict.confusions import fit_confusions
from labelquorum.verdict.decisions import Decisions
from labelquorum.verdict.fit import LabelFit
from labelquorum.verdict.sample import Sample
from labelquorum.verdict.verdict import Verdict, judge_sources, majority_shares, with_certainties
from labelquorum.verdict.views import Views

COMPARED_ROWS = 5000  # on which two models' clusters are matched
REFERENCE_ROWS = 20_000  # that describe the fitted data, for drift
TRAINED_ITEMS = 100_000, 200  # whose votes train: in all, and at least of each class
SHARED = ("featurizer", "embedding", "quorum")  # by fits that differ only in their training


def embed(
    items: Items,
    given_opinions: Opinions,
    *,
    encoder: str | None,
    sources: list[str],
    seed: int,
    device: str,
    overwrite: bool = False,
) -> tuple[Featurizer, Embedding]:
    """Turn the items into features. With `overwrite`, those may take the vectors' memory."""
    opinions = given_opinions
    check_language_models(sources, items, opinions)
    views = wanted_views(choose_sources(sources, items, opinions), opinions)
    device = resolve_device(device)
    return fit_featurizer(
        items, encoder, opinions=opinions, **views, overwrite=overwrite, seed=seed, device=device
    )


def count_classes(
    items: Items, embedding: Embedding, given_opinions: Opinions, *, seed: int
) -> Opinions:
    """Find how many classes there are, unless the input settles that."""
    if not given_opinions.is_open:
        return given_opinions
    return with_found_classes(items, embedding, given_opinions, seed)


def infer_labels(
    items: Items,
    embedding: Embedding,
    opinions: Opinions,
    *,
    sources: list[str],
    unknown_votes: str,
    llm: LlmSettings,
    seed: int,
    device: str,
) -> tuple[Quorum, dict[str, Any]]:
    """Collect every source's votes in one set of classes, and count what language models cost."""
    device = resolve_device(device)
    asked = ask_language_models(sources, items, embedding, opinions, llm, seed)
    known = asked.added_to(opinions, items.held_out)
    quorum = collect_votes(items, embedding, known, sources, unknown_votes, seed, device)
    quorum = with_voters(quorum, asked, sources, items, embedding, opinions, seed, device)
    return quorum, asked.usage


def idnc(
    embedding: Embedding, quorum: Quorum, *, idnc: IdncSettings, seed: int, device: str
) -> tuple[Votes, pd.DataFrame]:
    """Correct the noise that depends on the item."""
    device, votes = training_device(device), quorum.trusted.sample(*TRAINED_ITEMS, seed)
    return correct_instance_noise(embedding.features, votes, idnc, seed, device)


def ccnc(
    items: Items,
    embedding: Embedding,
    quorum: Quorum,
    corrected_votes: Votes,
    opinions: Opinions,
    *,
    method: str,
    ccnc: CcncSettings,
    seed: int,
    device: str,
) -> tuple[Classifier, Unseen, dict[str, Any], pd.DataFrame]:
    """Train the classifier through the noise that depends on the class."""
    device, features = training_device(device), embedding.features
    evidence = opinions.evidence(corrected_votes, items.held_out)
    if len(corrected_votes.item):
        evidence = replace(evidence, independence=fit_confusions(quorum.trusted).independence)
    train = partial(train_classifier, features, device=device, method=method)
    if _has_label_model(method, quorum, opinions):
        (classifier, gamma, curves), unseen = cross_fit(train, features, evidence, ccnc, seed)
    else:
        classifier, gamma, curves = train(evidence, ccnc, seed)
        # A twin scores the items that calibrate as new ones.
        rest = evidence.without(np.flatnonzero(opinions.calibration >= 0))
        needs_twin = (rest.fitted != evidence.fitted).any() and rest.tally().any()
        unseen = Unseen((train(rest, ccnc, seed)[0] if needs_twin else classifier).logits(features))
    training = {"method": method, "kernel": device.partition(":")[0], "gamma": gamma}
    return classifier, unseen, training, curves


def _has_label_model(method: str, quorum: Quorum, opinions: Opinions) -> bool:
    """A baseline goes by its classifier alone, and so does a run with nothing but candidates."""
    return method == "quorum" and bool(len(quorum.trusted.item) or (opinions.gold >= 0).any())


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
    unseen: Unseen,
    class_names: list[str],
    quorum: Quorum,
    opinions: Opinions,
    *,
    method: str,
    seed: int,
) -> tuple[Model, Verdict]:
    """Give every item its final probabilities, and build the model for new items."""
    held_out, features, gold = items.held_out, embedding.features, opinions.gold
    fitted, new = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    model = Model(class_names, featurizer, classifier, opinions.rules, columns=items.columns)
    if _has_label_model(method, quorum, opinions):
        views = Views(featurizer, items, features)
        sample = Sample.draw(views, unseen.logits, quorum, gold, embedding.likeness, seed)
        fit = LabelFit(views, unseen.logits, replace(sample, is_asked_for=opinions.is_asked_for))
        model, weights = replace(model, label_model=fit.model, voters=quorum.voters), fit.weights()
        probabilities = np.empty_like(unseen.logits)
        probabilities[fitted] = fit.probabilities(quorum.trusted, fitted)
        out_of_sample = fit.probabilities
    else:
        probabilities, weights = classifier.probabilities(features), {}
        if method == "majority_vote":
            probabilities = majority_shares(quorum.votes, probabilities)

        def out_of_sample(_votes: Votes, rows: np.ndarray, /) -> np.ndarray:
            return softmax(unseen.logits[rows], axis=1)

    as_new = Rehearsal.of(model, items, features, opinions, quorum, out_of_sample)
    probabilities[new] = as_new.probabilities(new)
    verdict = Verdict(
        with_certainties(probabilities, gold, opinions.fitted_candidates(held_out)),
        judge_sources(quorum.votes, probabilities, gold),
        weights,
        as_new.probabilities(calibrating(opinions, held_out), silent=model.voters.questions),
        as_new.in_batches(opinions),
    )

    rows = fitted[sample_rows(len(fitted), REFERENCE_ROWS)]
    unasked = as_new.probabilities(rows, silent=model.voters.on_request)
    known = FittedSample.of(featurizer.points(features[rows]), len(fitted))
    model = replace(model, reference=Reference.of(features[rows], unasked, known))
    if items.edges is not None:
        own = features[:, : embedding.n_own] / featurizer.gain
        graph = FittedGraph(as_texts(items.ids).tolist(), own, items.edges, items.has_attributes)
        model = replace(model, graph=graph)
    return model, verdict


def calibrate(
    items: Items,
    opinions: Opinions,
    uncalibrated_model: Model,
    verdict: Verdict,
    *,
    coverage: float,
    per_class: bool,
    accept: float | None,
) -> tuple[Model, Prediction, dict[str, Any]]:
    """Turn labels that did not train into prediction sets, calibrated confidence and decisions."""
    model, held_out = uncalibrated_model, items.held_out
    opinions = opinions.renamed(model.classes)
    decisions = Decisions(verdict, opinions, held_out)
    fitted, new = decisions.calibrations
    prediction = predict_run(
        verdict.probabilities, opinions, held_out, fitted, new, coverage, per_class
    )
    return (
        calibrated(model, new, verdict, opinions, held_out),
        replace(prediction, accepted=decisions.accepted(accept) if accept else None),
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
    "count_classes": Stage(count_classes, ["opinions"]),
    "infer_labels": Stage(infer_labels, ["quorum", "llm_usage"]),
    "idnc": Stage(idnc, ["corrected_votes", "idnc_curves"]),
    "ccnc": Stage(ccnc, ["classifier", "unseen", "training", "ccnc_curves"]),
    "name_clusters": Stage(name_clusters, ["class_names"]),
    "label": Stage(label, ["uncalibrated_model", "verdict"]),
    "calibrate": Stage(calibrate, ["model", "prediction", "guarantee"]),
    "pick_review": Stage(next_review, ["review"]),
}


class Fit:
    """A fit in memory. `fit["model"]` runs the stages that lead to that result, each only once.

    `results` are those that are known already, such as an embedding that several fits share.
    """

    def __init__(
        self, parameters: Parameters, items: Items, opinions: Opinions, **results: Any
    ) -> None:
        self.parameters = parameters
        self.results: dict[str, Any] = {"items": items, "given_opinions": opinions}
        if not opinions.is_open:
            self.results["opinions"] = opinions
        self.results |= results

    def __getitem__(self, name: str) -> Any:
        if name == "class_names":  # with no `out`, no earlier run has cluster names to keep
            return self["opinions"].classes
        if name not in self.results:
            (stage,) = [stage for stage in STAGES.values() if name in stage.outputs]
            inputs = {needed: self[needed] for needed in stage.inputs}
            self.results |= stage.run(inputs, self.parameters)
        return self.results[name]

    def variant(self, parameters: Parameters, keep: Iterable[str] = SHARED, **results: Any) -> Fit:
        """Return a fit with other parameters, which takes over the results in `keep`."""
        kept = {name: self[name] for name in keep}
        return Fit(parameters, self["items"], self["opinions"], **kept | results)
