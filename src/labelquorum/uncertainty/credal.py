"""A batch of credal labels: each of N items has a convex set of distributions over C classes.

A form of set has to answer two questions. `project` finds its member nearest to a distribution, and
`upper_expectation` the most that a member can make of a function. Lower and upper probabilities and
every loss follow from those.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

SLACK = 1e-4  # for bounds that were rounded when they were written down
TINY = 1e-30


class Credal(ABC):
    @abstractmethod
    def inconsistent(self) -> Tensor:
        """Return the (N,) mask of the items where no distribution fits the bounds."""

    @abstractmethod
    def upper_expectation(self, values: Tensor) -> Tensor:
        """Return the (N,) largest mean of (N, C) `values` that a member gives."""

    @abstractmethod
    def _project(self, p: Tensor) -> Tensor: ...

    @abstractmethod
    def _weights(self) -> Tensor:
        """Return (N, C) weights that say how much the label favours each class."""

    @torch.no_grad()
    def project(self, p: Tensor) -> Tensor:
        """Return the (N, C) member q with the least KL(q || p)."""
        positive = p.double().nan_to_num().clamp(min=TINY)
        return self._project(positive / positive.sum(1, keepdim=True)).to(p.dtype)

    def centre(self) -> Tensor:
        """Return a typical (N, C) member. For a candidate set it is the uniform one."""
        return self.project(self._weights())

    def support(self) -> Tensor:
        """Return the (N, C) classes that the label leaves possible."""
        return self.project(torch.ones_like(self._weights())) > 1e-9

    def upper_probability(self, events: Tensor) -> Tensor:
        """Return the (N,) upper probability of each item's event, a row of the boolean (N, C)
        `events`."""
        return self.upper_expectation(events.float())

    def lower_probability(self, events: Tensor) -> Tensor:
        return 1 - self.upper_probability(~events)


@dataclass(frozen=True)
class Intervals(Credal):
    """lower[c] <= p[c] <= upper[c]."""

    lower: Tensor
    upper: Tensor

    def inconsistent(self) -> Tensor:
        lower, upper = self.lower, self.upper
        fine = ((lower >= 0) & (lower <= upper) & (upper <= 1)).all(1)
        return ~fine | (lower.sum(1) > 1 + SLACK) | (upper.sum(1) < 1 - SLACK)

    def upper_expectation(self, values: Tensor) -> Tensor:
        best_first, order = values.sort(1, descending=True)
        room = (self.upper - self.lower).gather(1, order)
        spare = 1 - self.lower.sum(1, keepdim=True) - (room.cumsum(1) - room)
        return (self.lower * values + spare.clamp(min=0).minimum(room) * best_first).sum(1)

    def _project(self, p: Tensor) -> Tensor:
        """q is a multiple of p, cut to the bounds. The side that is overstepped more stays cut as
        the multiple is mended, so each round settles those classes."""
        lower, upper = self.lower.double(), self.upper.double()
        free, settled = lower < upper, lower * (lower >= upper)
        while True:
            left = 1 - settled.sum(1, keepdim=True)
            wanted = free * p * left / (free * p).sum(1, keepdim=True).clamp(min=TINY**2)
            cut = free * wanted.clamp(lower, upper)
            too_much = (cut - wanted).sum(1, keepdim=True) > 0
            settles = torch.where(too_much, cut > wanted, cut < wanted)
            if not settles.any():
                return settled + cut
            free, settled = free & ~settles, settled + settles * cut

    def _weights(self) -> Tensor:
        return self.lower + self.upper


@dataclass(frozen=True)
class Possibility(Credal):
    """No event is more probable than its most possible class is possible."""

    degrees: Tensor

    def inconsistent(self) -> Tensor:
        return ~((self.degrees >= 0).all(1) & ((self.degrees.amax(1) - 1).abs() <= SLACK))

    def upper_expectation(self, values: Tensor) -> Tensor:
        best_first, order = values.sort(1, descending=True)
        return (_steps(self.degrees.gather(1, order).cummax(1).values) * best_first).sum(1)

    def _project(self, p: Tensor) -> Tensor:
        """It is a p-box with no lower bound, in the order of rising possibility."""
        degrees, order = self.degrees.sort(1)
        nested = PBox(torch.zeros_like(degrees), degrees)
        return torch.empty_like(p).scatter(1, order, nested._project(p.gather(1, order)))

    def _weights(self) -> Tensor:
        return self.degrees


@dataclass(frozen=True)
class PBox(Credal):
    """lower[c] <= p[0] + ... + p[c] <= upper[c], for classes that have an order."""

    lower: Tensor
    upper: Tensor

    def _tight(self) -> tuple[Tensor, Tensor]:
        """Return the bounds, with what follows from a running sum never falling and ending at 1."""
        lower = F.pad(self.lower[:, :-1], (0, 1), value=1).cummax(1).values
        upper = F.pad(self.upper[:, :-1], (0, 1), value=1).flip(1).cummin(1).values.flip(1)
        return lower, upper

    def inconsistent(self) -> Tensor:
        lower, upper = self._tight()
        fine = (self.lower >= 0) & (self.lower <= 1) & (self.upper <= 1) & (lower <= upper)
        return ~fine.all(1) | ~(self.upper[:, -1] >= 1 - SLACK)

    def upper_expectation(self, values: Tensor) -> Tensor:
        """The mass at each height from 0 to 1 goes to the best class that the box holds there."""
        lower, upper = self._tight()
        heights = torch.cat([lower, upper], 1).sort(1).values
        held = (upper[:, None] >= heights[..., None]) & (
            F.pad(lower[:, None, :-1], (1, 0), value=-1) < heights[..., None]
        )
        return (_steps(heights) * values[:, None].where(held, -torch.inf).amax(2)).sum(1)

    def _project(self, p: Tensor) -> Tensor:
        lower, upper = self._tight()
        return p * taut_string(p, lower.double(), upper.double())

    def _weights(self) -> Tensor:
        return _steps(torch.add(*self._tight()))


@dataclass(frozen=True)
class Ranking(Credal):
    """A class is at least as probable as any of a higher rank. An infinite rank is impossible."""

    ranks: Tensor

    def inconsistent(self) -> Tensor:
        return ~((self.ranks > -torch.inf).all(1) & self.ranks.isfinite().any(1))

    def _order(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the classes by rank and then by falling value, and which of them are possible."""
        by_value = values.argsort(1, descending=True)
        ranks, by_rank = self.ranks.gather(1, by_value).sort(dim=1, stable=True)
        return by_value.gather(1, by_rank), ranks.isfinite()

    def upper_expectation(self, values: Tensor) -> Tensor:
        """The extreme members are uniform on the first few classes."""
        order, possible = self._order(values)
        means = values.gather(1, order).cumsum(1) / possible.cumsum(1)
        return means.where(possible, -torch.inf).amax(1)

    def _project(self, p: Tensor) -> Tensor:
        """Classes in the wrong order share their geometric mean: isotonic regression of log p."""
        order, possible = self._order(p)
        costs = (-p.log()).gather(1, order)
        sums = costs.where(possible, costs.amax(1, keepdim=True) + 1).cumsum(1)
        floor = F.pad(torch.full_like(sums[:, 1:], -torch.inf), (0, 1)) + sums
        pooled = taut_string(torch.ones_like(p), floor, sums)
        return torch.empty_like(p).scatter(
            1, order, (-pooled).where(possible, -torch.inf).softmax(1)
        )

    def _weights(self) -> Tensor:
        ranks = self.ranks.contiguous()
        return ranks.isfinite() / (1 + torch.searchsorted(ranks.sort(1).values, ranks))


def soft(probabilities: Tensor) -> Intervals:
    return Intervals(probabilities, probabilities)


def hard(labels: Tensor, n_classes: int) -> Intervals:
    return soft(F.one_hot(labels, n_classes).float())


def candidate_sets(members: Tensor) -> Intervals:
    """Allow any distribution over the classes that boolean (N, C) `members` marks."""
    return Intervals(torch.zeros_like(members, dtype=torch.float32), members.float())


def smoothed(labels: Tensor, n_classes: int, alpha: float) -> Intervals:
    """Label smoothing: a share `alpha` of the mass is spread evenly."""
    return soft((1 - alpha) * hard(labels, n_classes).lower + alpha / n_classes)


def relaxed(labels: Tensor, n_classes: int, alpha: float | Tensor) -> Intervals:
    """Label relaxation: p[label] >= 1 - alpha, where `alpha` may be (N, 1)."""
    lower = (1 - alpha) * hard(labels, n_classes).lower
    return Intervals(lower, torch.ones_like(lower))


def taut_string(widths: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
    """Return the (N, C) slopes of the shortest path from 0 that passes gate c, from lower[c] to
    upper[c], at the end of stretch c. The last gate is a point.

    That path has the least sum of any convex function of its slopes, KL among them. Each round runs
    straight to the next corner, so there are as many rounds as a row has corners.
    """
    places = torch.arange(widths.shape[1], device=widths.device)
    slopes, height = torch.zeros_like(widths), torch.zeros_like(widths[:, :1])
    ahead = torch.ones_like(widths, dtype=torch.bool)
    while ahead.any():
        run = (widths * ahead).cumsum(1)
        most, at_most = ((upper - height) / run).where(ahead, torch.inf).cummin(1)
        least, at_least = ((lower - height) / run).where(ahead, -torch.inf).cummax(1)
        seen = (least <= most).sum(1, keepdim=True) - 1  # the last gate in a straight line
        beyond = (seen + 1).clamp(max=places[-1])
        turns_up = least.gather(1, beyond) >= most.gather(1, seen)
        corner = at_most.where(turns_up, at_least).gather(1, seen)
        slopes = slopes.where(~ahead, most.where(turns_up, least).gather(1, seen))
        height = upper.where(turns_up, lower).gather(1, corner)
        ahead &= places > corner
    return slopes


def _steps(running: Tensor) -> Tensor:
    return running.diff(dim=1, prepend=torch.zeros_like(running[:, :1]))
