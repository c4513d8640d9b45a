"""Capture-recapture as a source of B in a study."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from odc.geo.geobox import GeoBox
from odc.geo.geom import bbox_union
from odc.geo.xr import xr_reproject

from conservai_geo import InputError, warn
from conservai_geo.plugin import Context, DensitySurfaces, Period
from conservai_secr.data.captures import Captures, require_recaptures
from conservai_secr.data.coordinates import in_metres, parse_crs
from conservai_secr.data.features import with_features
from conservai_secr.data.from_surveys import choose_species, from_survey, identified_species
from conservai_secr.data.habitat import has_own_crs, make_mask
from conservai_secr.data.mask import Mask
from conservai_secr.data.reading import read_captures
from conservai_secr.data.sexes import with_sexes
from conservai_secr.fitting import fit
from conservai_secr.model.detection import Detection
from conservai_secr.model.formulas import parse
from conservai_secr.results.fitted import Fit

if TYPE_CHECKING:
    from conservai_geo.surveys import Survey
    from conservai_secr.plugin import SecrOptions

_METHODS = {
    "nuts": "Estimates are posterior medians from NUTS, with 95% credible intervals.",
    "laplace": "Estimates are posterior medians from an importance-corrected Laplace "
    "approximation, with 95% credible intervals.",
    "ml": "Estimates are by maximum likelihood, with 95% confidence intervals.",
}
_SURFACES = {
    "smoothed": "the realised density of activity centres, averaged over a home range",
    "realised": "the realised density of activity centres",
    "expected": "the density that the model expects",
}
_DIAGNOSTICS = {"r_hat": "R-hat", "pareto_k": "Pareto k", "ess": "Effective samples"}


class Source:
    """One source's files, read and checked once for all periods."""

    def __init__(self, options: SecrOptions) -> None:
        self.options = options
        self.survey: Survey | None = None
        self._captures: dict[str, Captures] = {}
        self._periods: set[str] = set()
        if options.survey:
            self.survey = survey = options.read_survey(options.survey)
            self._species = options.species or tuple(identified_species(survey))
            parse_crs(options.crs)
            parse(options.model, ())
            for species in self._species:
                own = survey.detections["species"] == choose_species(survey, species)
                by_animal = survey.detections[own].groupby("individual", observed=True)
                if by_animal["deployment"].nunique().max() < 2 or options.model:
                    # This refuses what any period would.
                    captures = self._from_survey(survey, species)
                    for formula in parse(options.model, ()):
                        Detection(captures, formula)
            return
        files = options.captures or {}
        if isinstance(files, Path):
            files = {options.species[0] if options.species else files.stem: files}
        for species, path in files.items():
            captures = read_captures(
                path,
                options.traps or path,
                options.detector,
                crs=options.crs,
                occasions=options.occasions or None,
                usage=options.usage,
                idle=options.idle,
                units=options.units,
            )
            captures = self._with_sexes(captures)
            for own in captures, *map(captures.during, options.sessions.values()):
                require_recaptures(own)
                for formula in parse(options.model, own.covariates):
                    Detection(own, formula)  # refuses a term that the data lack
            self._captures[species] = replace(captures, name=f"{captures.name} ({species})")

    def surfaces(self, context: Context) -> DensitySurfaces:
        """Fit each species for a period, and return their maps with a table for the report."""
        options, by_species = self.options, self._for_period(context)
        masks = {species: self._mask(captures, context) for species, captures in by_species.items()}
        fits = {}
        with context.progress("Fitting capture-recapture", len(masks)) as advance:
            for species, captures in by_species.items():
                fits[species] = fit(
                    captures,
                    masks[species],
                    detectfn=options.detectfn,
                    method=options.method,
                    priors=options.priors,
                    model=options.model,
                    draws=options.draws,
                    seed=context.seed,
                )
                advance(1)
        notes = [
            _METHODS[options.method],
            f"B uses {_SURFACES[options.surface]}. It has no data outside the mask.",
            *(f"{species}: {problem}" for species in fits for problem in fits[species].problems),
        ]
        if options.model:
            notes += [_compared(species, result) for species, result in fits.items()]
        rows = [_row(species, by_species[species], fits[species]) for species in fits]
        return DensitySurfaces(
            density=_stack(fits, options.surface),
            sd=_stack(fits, f"{options.surface}_sd"),
            summary={"title": "Density by capture-recapture", "estimates": rows, "notes": notes},
        )

    def _for_period(self, context: Context) -> dict[str, Captures]:
        period = context.period
        if self.survey is None:
            chosen = {name: self._sessions(own, period) for name, own in self._captures.items()}
            return {name: _placed(own, context.grid) for name, own in chosen.items()}
        survey = self.survey if period is None else self.survey.during(period.start, period.end)
        return {name: self._from_survey(survey, name) for name in self._species}

    def _from_survey(self, survey: Survey, species: str) -> Captures:
        options = self.options
        captures = from_survey(
            survey, species, detector=options.detector, occasion_days=options.occasion_days
        )
        try:
            require_recaptures(captures)
        except InputError as error:
            if len(self._species) == 1:
                raise
            raise InputError(f"{error} To fit only the others, list them in `species`.") from error
        captures = self._with_sexes(captures)
        return replace(captures, given_crs=parse_crs(options.crs) or captures.given_crs)

    def _with_sexes(self, captures: Captures) -> Captures:
        return with_sexes(captures, self.options.sexes) if self.options.sexes else captures

    def _sessions(self, captures: Captures, period: Period | None) -> Captures:
        """Capture files have no dates, so a period takes its sessions by name."""
        named = self.options.sessions
        if period is None:
            return captures.during(s for own in named.values() for s in own) if named else captures
        self._periods.add(period.name)
        if period.name in named or (not named and period.name in captures.sessions):
            return captures.during(named.get(period.name, [period.name]))
        if named or len(self._periods) > 1:
            raise InputError(
                f"{captures.name} has no dates, and none of its sessions is given for the period "
                f'{period.name}. Add one, as in sessions = {{"{period.name}" = '
                f'"{captures.sessions[-1]}"}}, or set dates = "all" to use the same captures in '
                "every period."
            )
        if len(captures.sessions) > 1:
            warn(
                f"{captures.name}: all {len(captures.sessions)} sessions were pooled for the "
                f"period {period.name}. Choose among them with `sessions`."
            )
        return captures

    def check_masks(self) -> None:
        """Read the mask's file, and make each mask that needs nothing from the study."""
        needs_crs = self.options.mask is not None and has_own_crs(self.options.mask)
        for captures in self._captures.values():
            if captures.crs is not None or not needs_crs:
                self._cells(captures)

    def _cells(self, captures: Captures) -> Mask:
        options = self.options
        return make_mask(
            captures,
            options.mask,
            buffer=options.buffer,
            spacing=options.spacing,
            cell_area=options.cell_area,
        )

    def _mask(self, captures: Captures, context: Context) -> Mask:
        mask = self._cells(captures)
        covered = mask.raster(captures.crs)[0].extent
        if not covered.to_crs(str(context.grid.crs)).intersects(context.grid.extent):
            raise InputError(
                f"The detectors of {captures.name} lie outside the study's area. Give their "
                'coordinate system, as in crs = "EPSG:32643". A local grid cannot be mapped.'
            )
        return with_features(mask, captures.crs, context.features, self.options.covariates)


def _placed(captures: Captures, grid: GeoBox) -> Captures:
    if captures.crs is not None:
        return captures
    given = parse_crs(grid.crs and grid.crs.wkt)
    xy, crs = in_metres(captures.xy, given, captures.name)
    return replace(captures, xy=xy, crs=crs, given_crs=given)


def _stack(fits: dict[str, Fit], name: str) -> xr.DataArray:
    """Put every species' layer on one grid, as fine as the finest."""
    layers = [result.surfaces[name] for result in fits.values()]
    grids = [layer.odc.geobox for layer in layers]
    if any(grid != grids[0] for grid in grids):
        box = bbox_union(grid.boundingbox.to_crs(grids[0].crs) for grid in grids)
        common = GeoBox.from_bbox(box, resolution=min(grid.resolution.x for grid in grids) / 2)
        layers = [xr_reproject(layer, common, resampling="bilinear") for layer in layers]
    return xr.concat(layers, "species").assign_coords(species=list(fits))


def _compared(species: str, result: Fit) -> str:
    deltas = result.comparison["delta_aic"].dropna()
    others = "; ".join(f"{name}, {delta:.1f}" for name, delta in deltas.items())
    return f"{species}: the model is {result.model}. Each model's AIC above the best: {others}."


def _row(species: str, captures: Captures, result: Fit) -> dict[str, Any]:
    def rounded(value: float, coarse: bool = False) -> float | None:
        return float(f"{value:.3g}" if coarse else f"{value:.4g}") if np.isfinite(value) else None

    density = result.estimates.loc["density_km2"]
    row = {
        "species": species,
        "Animals": len(captures.animals),
        "Detections": len(captures.animal),
        "Density per km²": rounded(density["estimate"]),
        "Lower 95%": rounded(density["lower"]),
        "Upper 95%": rounded(density["upper"]),
    }
    for name, other in result.estimates.iloc[1:].iterrows():
        if "~" in str(name) and "=" in str(name):
            continue  # each class's own value says the same
        label = str(name).replace("sigma_m", "Sigma (m)").replace("density_km2", "Density per km²")
        if label.startswith("effect["):
            label = f"Effect of {label[7:-1]}"
        row[label] = f"{other.estimate:.4g} ({other.lower:.4g} to {other.upper:.4g})"
    for name, label in _DIAGNOSTICS.items():
        if name in result.diagnostics:
            row[label] = rounded(result.diagnostics[name], name != "r_hat")
    return row | {"Converged": "yes" if result.converged else "NO"}
