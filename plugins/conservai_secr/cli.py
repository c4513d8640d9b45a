"""`conservai secr`: argument parsing and printing."""

import json
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import conservai_geo
from conservai_geo import InputError
from conservai_secr.choices import WORKBOOKS, Priors

if TYPE_CHECKING:
    from conservai_geo.surveys import Survey
    from conservai_secr.data.captures import Captures
    from conservai_secr.results.fitted import Fit

app = typer.Typer(help="Density by spatial capture-recapture.", no_args_is_help=True)

DetectorOption = Annotated[str, Option(metavar="proximity|count|multi", help="Their type.")]
CrsOption = Annotated[str | None, Option(help="The files' CRS. Without it, metres.")]
SeedOption = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
JsonOption = Annotated[bool, Option("--json", help="Print JSON, and nothing else.")]

_FIGURES = {
    "r_hat": "R-hat {:.3f}",
    "pareto_k": "Pareto k {:.2f}",
    "ess": "{:,.0f} effective samples",
    "divergences": "{} divergences",
    "finer_change": "a finer mask moves the estimates by {:+.2%}",
    "wider_change": "a wider one by {:+.2%}",
    "edge_detection": "an animal at its farthest cell has a {:.2%} chance of detection",
}


@app.command()
def fit(
    captures: Annotated[Path, Argument(help="A capture file, a workbook, or a survey.")],
    traps: Annotated[list[Path] | None, Argument(help="The trap file, or one a session.")] = None,
    *,
    detector: DetectorOption,
    buffer: Annotated[float | None, Option(help="Metres round the detectors.")] = None,
    mask: Annotated[Path | None, Option(help="A table of cells, polygons or a raster.")] = None,
    cell_area: Annotated[float | None, Option(help="Hectares in a cell of that table.")] = None,
    spacing: Annotated[float | None, Option(help="Metres between cells of other masks.")] = None,
    covariate: Annotated[list[str] | None, Option(help="A column of the table. Repeat it.")] = None,
    detectfn: Annotated[str, Option(metavar="hn|hhn", help="The detection function.")] = "hn",
    crs: CrsOption = None,
    method: Annotated[str, Option(metavar="nuts|laplace|ml", help="How to fit.")] = "nuts",
    prior: Annotated[list[str] | None, Option(help="A 95% range: sigma_m=500,5000.")] = None,
    by_session: Annotated[bool, Option("--by-session", help="A density for each.")] = False,
    model: Annotated[list[str] | None, Option(help='Such as "sigma~sex". Repeat it.')] = None,
    sexes: Annotated[Path | None, Option(help="A table of each animal's sex.")] = None,
    units: Annotated[str, Option(metavar="m|km", help="Of the files' coordinates.")] = "m",
    occasions: Annotated[list[int] | None, Option(help="Their number, without usage.")] = None,
    usage: Annotated[list[Path] | None, Option(help="A file of effort, or one a session.")] = None,
    idle: Annotated[
        str, Option(metavar="refuse|drop|keep", help="A detection at an idle detector.")
    ] = "refuse",
    species: Annotated[str | None, Option(help="Which species of a survey.")] = None,
    occasion_days: Annotated[int, Option(help="Days in an occasion of a survey.")] = 1,
    date_order: Annotated[str | None, Option(metavar="dmy|mdy", help="In a survey.")] = None,
    draws: Annotated[int, Option(help="Posterior draws.")] = 4000,
    seed: SeedOption = 0,
    out: Annotated[Path | None, Option(help="A folder for draws, maps and plots.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Estimate density from capture histories."""
    import conservai_secr as secr
    from conservai_secr.data.coordinates import parse_crs
    from conservai_secr.data.writing import check_folder
    from conservai_secr.results.comparison import as_record

    if out is not None:
        check_folder(out)
    choices: dict[str, Any] = {"detectfn": detectfn, "method": method, "priors": _priors(prior)}
    kind: Any = detector
    for_files: dict[str, Any] = {"occasions": occasions or None, "usage": usage, "idle": idle}
    for_files["units"] = units
    is_set = occasions or usage or (idle, units) != ("refuse", "m")
    needs_traps = captures.suffix.lower() == ".txt" or is_set
    survey = None if traps or needs_traps else _survey(captures, crs, date_order)
    if survey is not None:
        data = secr.from_survey(survey, species, detector=kind, occasion_days=occasion_days)
        data = replace(data, given_crs=parse_crs(crs) or data.given_crs)
    elif not traps and captures.suffix.lower() not in WORKBOOKS:
        raise InputError(f"Give the trap file after {captures.name}.")
    elif species or date_order or occasion_days != 1:
        raise InputError(
            "--species, --occasion-days and --date-order need a survey. Leave them out."
        )
    else:
        data = secr.read_captures(captures, traps or captures, kind, crs=crs, **for_files)
    if sexes is not None:
        data = secr.with_sexes(data, sexes)
    cells = secr.make_mask(
        data, mask, buffer=buffer, spacing=spacing, cell_area=cell_area, covariates=covariate or ()
    )
    choices |= {"by_session": by_session, "model": model or ()}
    result = secr.fit(data, cells, draws=draws, seed=seed, **choices)
    if as_json:
        limits = result.estimates[["estimate", "lower", "upper"]].to_dict("index")
        # Without --model, programs may take every key for an estimate.
        print(json.dumps(limits | (as_record(result.comparison, result.model) if model else {})))
    else:
        print(_describe(data, len(cells.xy), cells.cell_km2, result))
    if result.diagnostics:
        typer.echo(f"Sampling: {_figures(result.diagnostics)}.", err=as_json)
    if out is not None:
        result.save(out)


def _survey(path: Path, crs: str | None, date_order: Any) -> "Survey | None":
    """Read a survey, or return None for a workbook that holds captures and detectors instead."""
    from conservai_secr.data.records import holds_captures

    try:
        return conservai_geo.read_survey(path, crs=crs, date_order=date_order)
    except InputError:
        if holds_captures(path):
            return None
        raise


def _priors(given: list[str] | None) -> Priors:
    ranges, names = {}, [field.name for field in fields(Priors)]
    for text in given or ():
        name, _, values = text.partition("=")
        try:
            low, high = map(float, values.split(","))
            ranges[names[names.index(name.strip())]] = low, high
        except ValueError:
            raise InputError(
                f"--prior {text} is not NAME=LOW,HIGH. Choose the name from: {', '.join(names)}."
            ) from None
    return Priors(**ranges)


def _figures(figures: dict[str, float]) -> str:
    return ", ".join(_FIGURES[name].format(value) for name, value in figures.items())


def _comparison(result: "Fit") -> list[str]:
    if len(result.comparison) == 1:
        return [f"Log likelihood {result.log_likelihood:.2f}, AIC {result.aic:.2f}"]
    formats = dict.fromkeys(["log_likelihood", "aic", "delta_aic", "weight"], "{:.2f}".format)
    table = result.comparison.rename_axis(None).to_string(
        formatters={**formats}, float_format="{:.4g}".format, na_rep="no fit"
    )
    return ["Models by maximum likelihood, the best first", table, f"\nModel: {result.model}"]


def _describe(captures: "Captures", cells: int, cell_km2: float, result: "Fit") -> str:
    number = "{:.5g}".format
    return "\n".join(
        [
            f"{len(captures.animals)} animals, {len(captures.animal)} detections, "
            f"{len(captures.xy)} detectors, {len(captures.session)} occasions in "
            f"{len(captures.sessions)} session(s)\n",
            *_comparison(result),
            f"Fitted by {result.method}, with 95% intervals"
            + ("" if result.converged else " (NOT CONVERGED)"),
            result.estimates.to_string(float_format=number),
            "\nPredictive checks, against the 95% range of replicate surveys",
            result.predictive_checks.to_string(float_format="{:.4g}".format),
            f"\nMask: {cells:,} cells of {cell_km2 * 100:.4g} ha; {_figures(result.mask_checks)}.",
        ]
    )


@app.command()
def simulate(
    traps: Annotated[Path | None, Argument(help="A trap file. Or use --grid.")] = None,
    *,
    detector: DetectorOption,
    density: Annotated[float, Option(help="Animals per km².")],
    sigma: Annotated[float, Option(help="The scale of movement, in metres.")],
    g0: Annotated[float | None, Option(help="The half-normal's intercept.")] = None,
    lambda0: Annotated[float | None, Option(help="Or the hazard half-normal's.")] = None,
    occasions: Annotated[int | None, Option(help="Their number, without usage.")] = None,
    grid: Annotated[
        tuple[int, int, float] | None,
        Option(metavar="COLUMNS ROWS METRES", help="A regular grid of detectors."),
    ] = None,
    crs: CrsOption = None,
    replicates: Annotated[int, Option(min=1, help="Surveys to simulate and fit.")] = 100,
    seed: SeedOption = 0,
    out: Annotated[Path | None, Option(help="A folder for the first survey's files.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Simulate a planned survey, and say how precise its density would be."""
    import conservai_secr as secr
    from conservai_secr.planning import rehearse, summarise

    if (traps is None) == (grid is None):
        raise InputError("Give a trap file or --grid, and not both.")
    layout: Any = traps
    if grid is not None:
        layout = [(i * grid[2], j * grid[2]) for i in range(grid[0]) for j in range(grid[1])]
    truth: dict[str, Any] = {"density_km2": density, "sigma_m": sigma, "g0": g0, "lambda0": lambda0}
    truth |= {"detector": detector, "occasions": occasions, "crs": crs}

    def survey(replicate: int) -> "Captures":
        return secr.simulate(layout, seed=seed + replicate, **truth)

    first = survey(0)
    if out is not None:
        secr.write_captures(first, out)
    figures = summarise(rehearse(survey, replicates, sigma, "hn" if g0 else "hhn"), density)
    print(json.dumps(figures) if as_json else _describe_plan(figures))


def _describe_plan(figures: dict[str, Any]) -> str:
    text = (
        "Over {replicates} simulated surveys, the mean was {animals:.1f} animals and "
        "{recaptures:.1f} recaptures.\n{fitted} could be fitted."
    )
    if figures["fitted"]:
        text += (
            " In those, density had a median relative standard error of {relative_se:.0%}\nand a "
            "median error of {relative_bias:+.1%}, and {coverage:.0%} of 95% intervals held the "
            "truth."
        )
    return text.format(**figures)
