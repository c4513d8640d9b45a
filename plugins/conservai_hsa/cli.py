"""The `conservai hsa` commands. Each imports torch and Flower only when it runs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from enum import StrEnum
from itertools import cycle, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer
from pydantic import ValidationError

from conservai_geo import InputError, warn
from conservai_hsa.plan import Training

if TYPE_CHECKING:
    from conservai_hsa.federation.site import Site
    from conservai_hsa.federation.strategy import ModalityStrategy

app = typer.Typer(
    no_args_is_help=True, help="Train one species model across sites with different sensors."
)


class Order(StrEnum):
    dmy = "dmy"
    mdy = "mdy"


_DEFAULT = Training()
_ADDRESS = "127.0.0.1:9092"
_BACKBONE = "A timm model's name, a folder that holds one, or untrained:NAME."
Keys = Annotated[Path, typer.Argument(help="The operator's folder of keys.")]
Out = Annotated[Path, typer.Option(help="The folder for the model.")]
Rounds = Annotated[int, typer.Option(help="Rounds of training.")]
LocalSteps = Annotated[int, typer.Option(help="Steps that a site takes in a round.")]
Alignment = Annotated[float, typer.Option(help="Weight of the alignment loss; 0 for none.")]
PairMinutes = Annotated[float, typer.Option(help="Records this close at one place co-occur.")]
Seed = Annotated[int, typer.Option(help="Seed of the first weights and of the batches.")]
Visual = Annotated[str | None, typer.Option(help=_BACKBONE, show_default="efficientnet_b0")]
Acoustic = Annotated[str | None, typer.Option(help=_BACKBONE, show_default="resnet18")]
FineTune = Annotated[bool, typer.Option("--fine-tune", help="Train pretrained backbones too.")]
EpsilonMax = Annotated[float | None, typer.Option(help="Epsilon at rank 6.", show_default="8")]
DateOrder = Annotated[
    Order | None, typer.Option(help="How to read 03/04/2020, if the dates do not settle it.")
]
Device = Annotated[str, typer.Option(help="cpu, mps, cuda or cuda:N.")]
Gamma = Annotated[float | None, typer.Option(help="How fast epsilon falls.", show_default="1")]


@app.command()
def simulate(
    sites: Annotated[list[Path], typer.Argument(help="One CSV for each site.")],
    out: Out,
    rounds: Rounds = _DEFAULT.rounds,
    local_steps: LocalSteps = _DEFAULT.local_steps,
    alignment: Alignment = _DEFAULT.alignment,
    pair_minutes: PairMinutes = _DEFAULT.pair_minutes,
    seed: Seed = _DEFAULT.seed,
    visual_backbone: Visual = None,
    acoustic_backbone: Acoustic = None,
    fine_tune: FineTune = False,
    red_list: Annotated[
        list[Path] | None,
        typer.Option(help="Train by DP-SGD. Give one list for all sites, or one for each."),
    ] = None,
    epsilon_max: EpsilonMax = None,
    gamma: Gamma = None,
    date_order: DateOrder = None,
    device: Device = "cpu",
) -> None:
    """Train a federation of sites on this machine."""
    training = _training(locals())
    if red_list and len(red_list) not in (1, len(sites)):
        raise InputError(f"Give --red-list once, or once for each of the {len(sites)} sites.")
    from conservai_hsa.federation import simulation
    from conservai_hsa.model.backbones import BackboneChoice
    from conservai_hsa.model.storage import claim_folder

    lists = cycle(red_list) if red_list else repeat(None)
    members = {
        name: _site(path, date_order, declared, epsilon_max, gamma, device)
        for name, path, declared in zip(simulation.site_names(sites), sites, lists, strict=False)
    }
    claim_folder(out, replaceable="simulated model")
    choice = BackboneChoice(visual_backbone, acoustic_backbone, fine_tune)
    strategy = simulation.prepare(members, choice, training)
    simulation.train(strategy, members)
    simulation.profile(strategy, members)
    strategy.save_model(out, "simulated model")
    _describe(strategy, out)


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(help="The folder of a trained model.")],
    observations: Annotated[Path, typer.Argument(help="A CSV with modality and input.")],
    windows: Annotated[
        bool, typer.Option("--windows", help="A line for each window or sequence of a file.")
    ] = False,
    date_order: DateOrder = None,
    unknown: Annotated[
        bool, typer.Option(help="Answer Unknown for a record unlike those that were taught.")
    ] = True,
    device: Device = "cpu",
) -> None:
    """Print a CSV with a label and a confidence for each row."""
    from conservai_geo.tables import write_csv
    from conservai_hsa.records.observations import read_observations

    table = read_observations(observations, cast(Any, date_order), inputs_only=True)
    from conservai_hsa.model import prediction
    from conservai_hsa.model.devices import usable_device
    from conservai_hsa.model.storage import load_model

    loaded = load_model(model, table.modalities).to(usable_device(device))
    predictions = prediction.predict(loaded, table, unknown)
    write_csv(predictions.table(table, windows).round({"confidence": 4}), sys.stdout)


@app.command()
def keys(
    folder: Keys,
    host: Annotated[
        list[str] | None, typer.Option(help="A name or address at which sites will connect.")
    ] = None,
) -> None:
    """Make a new federation's keys, for its operator."""
    from conservai_hsa.federation.keys import make_keys

    make_keys(folder, host or ())
    _say(f"Made keys in {folder}. Keep it private, and add sites with `conservai hsa enrol`.")


@app.command()
def enrol(
    folder: Keys,
    name: Annotated[str, typer.Argument(help="The site's name.")],
    out: Annotated[
        Path | None, typer.Option(help="The file for the site's key.", show_default="NAME.pem")
    ] = None,
) -> None:
    """Enrol a site, and write the key that it joins with."""
    from conservai_hsa.federation import keys

    out = out or Path(f"{name}.pem")
    keys.enrol(folder, name, out)
    _say(f"Enrolled {name}. Hand {out} to that site privately.")


@app.command()
def revoke(folder: Keys, name: Annotated[str, typer.Argument(help="The site's name.")]) -> None:
    """Exclude a site, from the next round on."""
    from conservai_hsa.federation import keys

    keys.revoke(folder, name)
    _say(f"Revoked {name}.")


@app.command()
def coordinator(
    folder: Keys,
    out: Out,
    address: Annotated[str, typer.Option(help="Where to listen.")] = _ADDRESS,
    wait: Annotated[float, typer.Option(min=0, help="Seconds to wait for every site.")] = 600,
    round_timeout: Annotated[
        float, typer.Option(min=1, help="Seconds a site has to answer.")
    ] = 600,
    min_sites: Annotated[
        int | None, typer.Option(min=1, help="Sites that a round needs.", show_default="half")
    ] = None,
    rounds: Rounds = _DEFAULT.rounds,
    local_steps: LocalSteps = _DEFAULT.local_steps,
    alignment: Alignment = _DEFAULT.alignment,
    pair_minutes: PairMinutes = _DEFAULT.pair_minutes,
    seed: Seed = _DEFAULT.seed,
    visual_backbone: Visual = None,
    acoustic_backbone: Acoustic = None,
    fine_tune: FineTune = False,
) -> None:
    """Coordinate the enrolled sites. Run it again to resume from the last round."""
    training = _training(locals())
    from conservai_hsa.federation.coordinator import Coordinator, WaitLimits
    from conservai_hsa.model.backbones import BackboneChoice
    from conservai_hsa.model.storage import claim_folder

    server = Coordinator(folder, out, WaitLimits(wait, round_timeout, min_sites), _say)
    claim_folder(out)
    with _locked(out / "coordinator"):
        choice = BackboneChoice(visual_backbone, acoustic_backbone, fine_tune)
        _describe(server.run(address, choice, training), out)


@app.command()
def site(
    observations: Annotated[Path, typer.Argument(help="This site's CSV.")],
    key: Annotated[Path, typer.Option(help="The file from the operator's `enrol`.")],
    address: Annotated[str, typer.Option(help="Where the coordinator listens.")] = _ADDRESS,
    out: Annotated[Path | None, typer.Option(help="A folder for the final model.")] = None,
    wait: Annotated[float, typer.Option(min=0, help="Seconds to wait for the coordinator.")] = 3600,
    red_list: Annotated[
        Path | None, typer.Option(help="Train by DP-SGD. A CSV with species and category.")
    ] = None,
    epsilon_max: EpsilonMax = None,
    gamma: Gamma = None,
    ledger: Annotated[
        Path | None,
        typer.Option(help="The record of what is spent.", show_default="SITE.privacy.json"),
    ] = None,
    date_order: DateOrder = None,
    device: Device = "cpu",
) -> None:
    """Join a federation as a site. Its records stay on this machine."""
    from conservai_hsa.federation.keys import Identity

    identity = Identity.read(key)
    if ledger and not red_list:
        raise InputError("--ledger is for private training, which --red-list turns on.")
    from conservai_hsa.federation.transport import participate
    from conservai_hsa.model.storage import claim_folder

    ledger = ledger or observations.resolve().with_suffix(".privacy.json")
    if not red_list and ledger.exists():
        raise InputError(
            f"{observations} was trained on privately before, as {ledger} records. Without "
            "--red-list that protection is lost. Give it, or move the ledger away if that is meant."
        )
    with _locked(ledger) if red_list else nullcontext():
        member = _site(observations, date_order, red_list, epsilon_max, gamma, device, ledger, out)
        if out is not None:
            claim_folder(out)
        participate(member, identity, address, wait, _say)
    if member.ledger is not None:
        spent, budget = member.ledger.spent(), member.ledger.epsilon
        _say(f"Spent epsilon {spent:.2f} of {budget:.2f}; see {ledger}.")
    _say("Training has finished." + (f" The model is in {out}." if out else ""))


def _training(options: dict[str, Any]) -> Training:
    try:
        return Training(**{key: options[key] for key in Training.model_fields if key in options})
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"--{str(first['loc'][0]).replace('_', '-')}: {first['msg']}.") from error


def _site(
    table: Path,
    date_order: Any,
    red_list: Path | None,
    epsilon_max: float | None,
    gamma: float | None,
    device: str,
    ledger: Path | None = None,
    out: Path | None = None,
) -> "Site":
    from conservai_hsa.federation.site import Site
    from conservai_hsa.records.observations import read_observations
    from conservai_hsa.records.red_list import read_red_list

    given: dict[str, Any] = {"epsilon_max": epsilon_max, "gamma": gamma}
    given = {name: value for name, value in given.items() if value is not None}
    if red_list is None:
        if given:
            raise InputError("--epsilon-max and --gamma need --red-list, which turns privacy on.")
        return Site(read_observations(table, date_order), out=out, device=device)
    declared = read_red_list(red_list)
    epsilon = declared.epsilon(**given)
    from conservai_hsa.model.privacy import Ledger

    return Site(
        read_observations(table, date_order), (declared, Ledger(epsilon, ledger)), out, device
    )


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Keep a second process from a ledger or a checkpoint."""
    from filelock import FileLock, Timeout

    try:
        with FileLock(path.with_name(f".{path.name}.lock"), timeout=0):
            yield
    except Timeout as error:
        raise InputError(f"Another process is using {path}. Stop that one first.") from error


def _describe(strategy: "ModalityStrategy", out: Path) -> None:
    plan = strategy.plan
    own = {"trajectory": "temporal Transformer", "genomic": "1-D convolutions with attention"}
    _say(f"Trained on {len(plan.species)} labels in {strategy.round} rounds.")
    for modality, species in plan.taught.items():
        encoder = plan.backbones.get(modality) or f"{own[modality]}, trained from scratch"
        _say(f"  {modality}: {len(species)} labels; {encoder}")
    for name, declared in sorted(strategy.sites.items()):
        rounds = strategy.rounds_by_site[name]
        privacy = f"DP-SGD at epsilon {declared.epsilon:.2f}" if declared.epsilon else "no DP-SGD"
        _say(f"  site {name}: {', '.join(declared.species)}; {rounds} rounds; {privacy}")
        if rounds < 0.9 * strategy.round:
            warn(
                f"{name} missed many rounds, so the model may do badly on its species and sensors."
            )
    _say(f"The model is in {out}.")


def _say(line: str) -> None:
    typer.echo(f"{line}\n", nl=False)  # One write, as the coordinator speaks from several threads.
