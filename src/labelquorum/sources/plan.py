"""Settles which sources run, before anything slow has started."""

from typing import Any

from labelquorum.data.items import Items
from labelquorum.data.opinions import Opinions
from labelquorum.errors import InputError, refuse
from labelquorum.sources import SETS, Source, find_source
from labelquorum.sources.llm import language_models


def choose_sources(wanted: list[str], items: Items, opinions: Opinions) -> dict[str, Source]:
    """Return the `wanted` sources, with its sets spelt out.

    Beside the user's votes or candidates, the default is only the class descriptions, if any.
    """
    has = {
        None: True,
        "texts": items.texts is not None,
        "a graph": items.edges is not None,
        "texts and class names": items.texts is not None and opinions.descriptions is not None,
    }
    asked = language_models(wanted)  # apart from the rest, and their votes come as the user's own
    names = set(wanted) - {*SETS, *asked}
    if "paper" in wanted:
        names |= set(SETS["paper"][items.kind])
    has_own = len(opinions.votes.without(asked).item) or opinions.candidates
    if "default" in wanted and not has_own:
        names |= set(SETS["default"][items.kind])
    is_described = opinions.descriptions != opinions.classes
    if "default" in wanted and has["texts and class names"] and (is_described or not has_own):
        names.add("names")
    chosen = {name: find_source(name) for name in sorted(names)}

    refuse(names & set(opinions.votes.names), "sources", "names are also sources in the votes")
    for name, source in chosen.items():
        if not has[source.needs]:
            raise InputError(f"source {name} needs {source.needs}")
    if has_own or asked or (opinions.gold >= 0).any():
        return chosen
    if not chosen:
        raise InputError("with sources=none, there must be votes, gold or candidates to train on")
    if opinions.named and all(source.clusters for source in chosen.values()):
        remedy = "give votes, gold, or a count as classes"
        if (opinions.calibration >= 0).any():
            remedy = "gold that calibrates may not name clusters, so add some with use = train"
        raise InputError(f"nothing ties the class names to the items: {remedy}")
    return chosen


def wanted_views(chosen: dict[str, Source], opinions: Opinions) -> dict[str, Any]:
    """Return what `embed` must make for these sources besides the features, as its keyword
    arguments."""
    return {
        "descriptions": opinions.descriptions if "names" in chosen else None,
        "distort": any(source.second_view for source in chosen.values()),
    }
