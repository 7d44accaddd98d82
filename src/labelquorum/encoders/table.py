"""Turns the numbers, categories and dates of a table into features."""

import logging
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from labelquorum.common.geometry import one_hot, sample_rows
from labelquorum.data.items import Items
from labelquorum.data.names import name_key
from labelquorum.encoders.relevance import basis, strongest_links
from labelquorum.errors import InputError, examples, refuse

log = logging.getLogger(__name__)

LEVELS = (8, 256)  # the least and the most values of a column that may each get a feature
MAX_CELLS = 100_000_000  # items times levels, in all columns
SEEN_ROWS, JUDGED_ROWS = 50_000, 5000
DAY = 86_400
CYCLES = {"day": DAY, "week": 7 * DAY, "year": 365.2425 * DAY}  # in seconds
UNPROVEN = 0.3  # the weight of a category that goes with nothing else
CLEAR_LINK = 0.05  # from this share of variance in common, a column clearly goes with the labels
OVER_IDLE_TEXT = 5.0  # the weight of all columns, if the labels go with them and not with the text
TELLING_ROWS = 100  # with fewer labels, even a good text may show no link to them
EMPTY = ""  # the level of an empty cell


@dataclass(frozen=True)
class Aspect:
    """One thing that a column says, as one or more features. What is not known is 0: the mean."""

    column: str
    kind: str  # "amount", "missing", "category", or one of the `CYCLES` of a date
    levels: list[str] = field(default_factory=list)  # of a category
    limits: list[float] = field(default_factory=list)  # of an amount: least, median and greatest
    spread: float = 1.0  # of an amount. Far beyond it, the feature grows only as a logarithm.
    centre: list[float] = field(default_factory=list)
    gain: float = 1.0

    def __call__(self, cells: pd.Series) -> np.ndarray:
        return self.gain * np.nan_to_num(self.raw(cells) - np.array(self.centre, np.float32))

    def raw(self, cells: pd.Series) -> np.ndarray:
        """Return (N, K) float32, with NaN where the cell says nothing."""
        if self.kind == "missing":
            return cells.isna().to_numpy(np.float32)[:, None]
        if (self.kind == "category") != isinstance(cells.dtype, pd.CategoricalDtype):
            raise InputError(f"column {self.column!r} had another role in the fit")
        if self.kind == "category":
            places = pd.Index(self.levels).get_indexer(_keys(cells))[cells.cat.codes]
            return np.where(places[:, None] < 0, np.nan, one_hot(places, len(self.levels)))
        values = _amounts(cells)[:, None]
        if self.kind == "amount":
            least, median, greatest = self.limits
            offsets = (values.clip(least, greatest) - median) / self.spread
            return np.arcsinh(offsets).astype(np.float32)
        angles = 2 * np.pi * (values % CYCLES[self.kind]) / CYCLES[self.kind]
        waves = angles * np.arange(1, 4)  # three make every day of the week its own
        return np.hstack([np.cos(waves), np.sin(waves)]).round(6).astype(np.float32)


@dataclass(frozen=True)
class TableEncoder:
    aspects: list[Aspect]
    optional: list[str]  # columns that count as average where a batch lacks them
    leads: bool  # whether the columns say more than a text or an embedding beside them

    @classmethod
    def fit(
        cls, items: Items, main: np.ndarray | None, labels: np.ndarray | None
    ) -> TableEncoder | None:
        """Fit on the visible items. Return None if no column says anything.

        `main` holds the features of the texts or vectors that the columns stand beside, and
        `labels` is the (N, C) tally of what may train. Dates, codes and all columns beside `main`
        weigh as much as they go with the labels or the other features: often nothing.
        """
        assert items.table is not None
        rows = items.visible[sample_rows(len(items.visible), SEEN_ROWS)]
        table = items.table.iloc[rows]
        names = items.feature_columns
        n_categorical = max(1, len(table[names].select_dtypes("category").columns))
        max_levels = int(np.clip(MAX_CELLS // (len(items) * n_categorical), *LEVELS))
        candidates = [aspect for name in names for aspect in _aspects(table[name], max_levels)]
        fitted = (_standardised(aspect, table[aspect.column]) for aspect in candidates)
        aspects = [aspect for aspect in fitted if aspect.gain]
        if not aspects:
            return None
        weights, leads = _weights(aspects, items, main, labels)
        weighted = [
            replace(aspect, gain=aspect.gain * float(weight))
            for aspect, weight in zip(aspects, weights, strict=True)
            if weight
        ]
        counted = {aspect.column for aspect in weighted}
        idle = [name for name in names if name not in counted]
        if idle:
            log.info("Columns that go with nothing else get no weight: %s", examples(idle, 12))
        return cls(weighted, items.columns.get("optional", []), leads) if weighted else None

    @property
    def width(self) -> int:
        return sum(len(aspect.centre) for aspect in self.aspects)

    def __call__(self, items: Items) -> np.ndarray:
        """Return (N, K) float32."""
        table = pd.DataFrame() if items.table is None else items.table
        absent = {aspect.column for aspect in self.aspects} - {*table.columns, *self.optional}
        refuse(sorted(absent), "items", "columns that the model was fitted on are missing")
        features, first = np.zeros((len(items), self.width), np.float32), 0
        for aspect in self.aspects:
            places = slice(first, first + len(aspect.centre))
            first = places.stop
            if aspect.column in table:
                for start in range(0, len(items), SEEN_ROWS):
                    rows = slice(start, start + SEEN_ROWS)
                    features[rows, places] = aspect(table[aspect.column].iloc[rows])
        return features


def _keys(cells: pd.Series) -> np.ndarray:
    """Return the level of each category, and last that of an empty cell, whose code is -1."""
    return np.array([*map(name_key, cells.cat.categories), EMPTY], object)


def _amounts(cells: pd.Series) -> np.ndarray:
    if cells.dtype.kind == "M":
        cells = (cells - np.datetime64(0, "s")).dt.total_seconds()
    return np.where(np.isfinite(cells), cells, np.nan)


def _aspects(cells: pd.Series, max_levels: int) -> list[Aspect]:
    name = str(cells.name)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        levels, counts = np.unique(_keys(cells)[cells.cat.codes], return_counts=True)
        common = np.argsort(-counts, kind="stable")[:max_levels]
        common = common[counts[common] > 1] if len(levels) > LEVELS[0] else common
        return [Aspect(name, "category", levels[common].tolist())] if len(common) else []
    values = pd.Series(_amounts(cells)).dropna()
    if values.empty:
        return []
    least, lower, median, upper, greatest = values.quantile([0, 0.25, 0.5, 0.75, 1])
    spread = 3 * float(upper - lower or values.std(ddof=0) or 1)
    amount = Aspect(name, "amount", limits=[least, median, greatest], spread=spread)
    aspects = [Aspect(name, "missing")]
    if cells.dtype.kind != "M":
        return [amount, *aspects]
    aspects += [
        Aspect(name, kind) for kind, length in CYCLES.items() if greatest - least > 1.5 * length
    ]
    # Dates in the order of the rows say when each was written, and every batch will be later.
    is_log = values.is_monotonic_increasing or values.is_monotonic_decreasing
    return aspects if is_log else [amount, *aspects]


def _standardised(aspect: Aspect, cells: pd.Series) -> Aspect:
    """Return it centred, with a variance of 1 in all, or with no gain if it never varies."""
    raw = pd.DataFrame(aspect.raw(cells), dtype=np.float64)
    spread = np.sqrt(raw.var(ddof=0).sum())
    # What is seldom set must not become huge where it is.
    least = 0.125 * (raw.max() - raw.min()).max() if aspect.kind == "amount" else 0.5
    gain = float(1 / max(spread, least)) if spread > 1e-6 else 0.0
    return replace(aspect, centre=raw.mean().tolist(), gain=gain)


def _weights(
    aspects: list[Aspect], items: Items, main: np.ndarray | None, labels: np.ndarray | None
) -> tuple[np.ndarray, bool]:
    """Return how much each aspect weighs, and whether together they outweigh `main`."""
    assert items.table is not None
    table, codes = items.table, items.columns.get("codes", [])

    def bases(rows: np.ndarray) -> list[np.ndarray]:
        return [_span(aspect, table[aspect.column].iloc[rows]) for aspect in aspects]

    columns = np.array([aspect.column for aspect in aspects])
    is_plain = np.array([table[name].dtype.kind != "M" and name not in codes for name in columns])
    if main is None and not is_plain.any():
        is_plain[:] = True
    rows = items.visible[sample_rows(len(items.visible), JUDGED_ROWS)]
    own = bases(rows)
    # A column must not vouch for itself, as its empty cells would for its amounts.
    with_others = strongest_links(own, own, is_plain & (columns[:, None] != columns))
    with_labels, main_is_idle = np.zeros(len(aspects)), False
    if labels is not None:
        labelled = np.flatnonzero(labels.any(1))
        labelled = labelled[sample_rows(len(labelled), JUDGED_ROWS)]
        classes = [basis(labels[labelled], 64)]
        with_labels = strongest_links(bases(labelled), classes)
        if main is not None and len(labelled) >= TELLING_ROWS and with_labels.max() > CLEAR_LINK:
            main_is_idle = not strongest_links([basis(main[labelled], 32)], classes).any()

    if main is None or main_is_idle:
        is_amount = np.array([aspect.kind == "amount" for aspect in aspects])
        least = np.where(is_plain, np.where(is_amount, 1, UNPROVEN), 0)
        weights = np.maximum(np.sqrt(np.maximum(with_others, with_labels)), least)
        return weights / np.linalg.norm(weights) * (1 if main is None else OVER_IDLE_TEXT), True
    # What the main features say already need not be said as loudly.
    links = np.maximum(with_labels, strongest_links(own, [basis(main[rows], 32)]) / 4)
    if "found text" in items.columns and labels is None:  # nothing says that the text leads
        links = np.maximum(links, with_others)
    return np.sqrt(links / max(1, links.sum() / 2)), False  # at most what a text weighs


def _span(aspect: Aspect, cells: pd.Series) -> np.ndarray:
    """Return a basis of the aspect's features. An amount may also matter at its two ends."""
    features = aspect(cells)
    return basis(np.hstack([features, np.abs(features)]) if aspect.kind == "amount" else features)
