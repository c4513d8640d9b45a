"""C for a public copy.

Resistance from a species' map is that map on another scale, and C and its current follow it
closely. They would show a sensitive species' habitat, and the places that the map was fitted to.
So the copy has none of them, and its H is computed again from the other terms.
"""

from __future__ import annotations

from dataclasses import replace

from conservai_geo.errors import InputError, warn
from conservai_geo.habitat.uncertainty import opinion_draws
from conservai_geo.pipeline.step import Copy
from conservai_geo.store.declarations import Sharing
from conservai_geo.store.manifest import Manifest

WITHHELD = (
    "Connectivity came from a species' map, which could give away where it was recorded. So this "
    "copy leaves out C and any scenario, and its H is that of the other terms alone."
)


def sharing_of_c(manifest: Manifest) -> Sharing:
    """Say what a public copy does with whatever is computed from C or its resistance."""
    return "withhold" if (manifest["connectivity"] or {}).get("species") else "copy"


def publish(copy: Copy) -> None:
    if sharing_of_c(copy.source.manifest) == "copy":
        return
    terms = {name: term for name, term in copy.terms.items() if name != "connectivity"}
    whole, learned = sum(term.weight for term in terms.values()), "learning" in copy.manifest
    if learned or not whole:
        fault = "the weights were learned with C" if learned else "H has no other weighted term"
        raise InputError(
            f"C comes from a species' map, which a public copy withholds, and {fault}. "
            "Run the study with [connectivity] from a feature, or without it, and publish that."
        )
    del copy.manifest["terms"]["connectivity"]
    copy.set_terms({k: replace(term, weight=term.weight / whole) for k, term in terms.items()})
    copy.record(connectivity=None, weight_covariance=opinion_draws(copy.terms).cov().to_dict())
    copy.manifest["published"]["connectivity_withheld"] = True
    warn(WITHHELD)


def is_withheld(manifest: Manifest) -> bool:
    """Say whether this is a public copy that has left C out."""
    return "published" in manifest and "connectivity_withheld" in manifest["published"]
