"""Real coordinators and sites, over TLS on loopback."""

import json
import os
import queue
import re
import socket
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import psutil
import pytest
import torch
from conservai_hsa.federation import keys, transport
from conservai_hsa.federation.checkpoints import CHECKPOINT
from conservai_hsa.federation.coordinator import Coordinator, WaitLimits
from conservai_hsa.federation.site import Site, pack, unpack
from conservai_hsa.model.backbones import BackboneChoice
from conservai_hsa.model.storage import MODEL_FILE, read_header, read_tensors
from conservai_hsa.plan import Training
from conservai_hsa.records.observations import read_observations
from cryptography import x509
from flwr.proto.transport_pb2_grpc import FlowerServiceStub
from flwr.server import SimpleClientManager
from safetensors.torch import load

from conservai_geo import DataWarning, InputError
from tests.hsa.synthetic import HOLDINGS, IMPALA, LION, write_table
from tests.support import assert_refused

LONG_S = 600  # The machine may be busy, and nothing here waits this long unless it has failed.


class Command:
    """A `conservai hsa` process whose lines can be awaited."""

    def __init__(self, *arguments):
        self.process = subprocess.Popen(
            [sys.executable, "-m", "conservai_geo", "hsa", *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            env={**os.environ, "OMP_NUM_THREADS": "1", "PYTHONUTF8": "1"},
        )
        self.text = ""
        self._lines = queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        with self.process.stdout as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put(None)

    def says(self, pattern):
        while not (match := re.search(pattern, self.text)):
            line = self._lines.get(timeout=LONG_S)
            assert line is not None, self.text
            self.text += line
        return match

    def succeeds(self):
        while (line := self._lines.get(timeout=LONG_S)) is not None:
            self.text += line
        assert self.process.wait() == 0, self.text
        assert "Traceback" not in self.text, self.text
        return self.text

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def start():
    started = []
    yield lambda *arguments: started.append(Command(*arguments)) or started[-1]
    for command in started:
        command.kill()


def federation(folder, names):
    keys.make_keys(folder / "keys")
    for name in names:
        keys.enrol(folder / "keys", name, folder / f"{name}.pem")
    return folder / "keys"


@contextmanager
def coordinating(folder, training, choice=None, **limits):
    """Run a coordinator in a thread. Yield its address and the future of its strategy."""
    lines, outcome = queue.Queue(), queue.Queue()
    (folder / "model").mkdir()
    server = Coordinator(folder / "keys", folder / "model", WaitLimits(**limits), lines.put)
    arguments = "127.0.0.1:0", choice or BackboneChoice(), training
    threading.Thread(target=lambda: outcome.put(server.run(*arguments)), daemon=True).start()
    address = lines.get(timeout=LONG_S).removeprefix("Listening on ").rstrip(".")
    yield address, lambda: outcome.get(timeout=LONG_S)


def participate(site, key, address):
    transport.participate(site, keys.Identity.read(key), address, 0, lambda line: None)


def participate_all(sites, folder, address):
    with ThreadPoolExecutor(len(sites)) as pool:
        return {
            n: pool.submit(participate, s, folder / f"{n}.pem", address) for n, s in sites.items()
        }


def barcode_site(folder, name, kind=Site):
    return kind(read_observations(write_table(folder / f"{name}.csv", {"genomic": [LION, IMPALA]})))


def test_processes_reach_the_simulations_model_though_the_coordinator_is_killed(
    tmp_path, hsa, start, reserves, settings, simulated
):
    assert hsa("keys", tmp_path / "keys").returncode == 0
    for name in reserves:
        assert hsa("enrol", tmp_path / "keys", name, "--out", tmp_path / name).returncode == 0
    arguments = ["coordinator", tmp_path / "keys", "--out", tmp_path / "model", *settings]
    first = start(*arguments, "--address", 0)
    address = first.says(r"Listening on (\S+)\.\n")[1]
    listening = [c.laddr.ip for c in psutil.Process(first.process.pid).net_connections()]
    assert [ip.removeprefix("::ffff:") for ip in listening] == ["127.0.0.1"]
    # Starting a process takes seconds, so one site is a command and the others are threads.
    own_models = {name: tmp_path / f"{name}-model" for name in reserves}
    north = start(
        *("site", reserves["north"], "--key", tmp_path / "north"),
        *("--address", address, "--out", own_models["north"]),
    )
    threads = []
    for name in ("east", "west"):
        own_models[name].mkdir()
        site = Site(read_observations(reserves[name]), out=own_models[name])
        joining = site, keys.Identity.read(tmp_path / name), address, LONG_S, lambda line: None
        threads.append(threading.Thread(target=transport.participate, args=joining, daemon=True))
        threads[-1].start()
    first.says("Round 2 of 30: 3 updates")
    first.kill()
    reached = read_header(tmp_path / "model" / CHECKPOINT).round
    assert 2 <= reached < 30

    resumed = hsa(*arguments, "--address", address)
    assert resumed.returncode == 0, resumed.stderr
    said = resumed.stdout
    assert f"Resuming after round {reached}." in said
    assert said.count(": 3 updates") == 30 - reached
    expected = read_tensors(simulated / MODEL_FILE)
    trained = read_tensors(tmp_path / "model" / MODEL_FILE)
    torch.testing.assert_close(trained, expected, rtol=0, atol=1e-6)
    north.succeeds()
    for thread in threads:
        thread.join(LONG_S)
    for name, folder in own_models.items():
        own = read_tensors(folder / MODEL_FILE)
        assert {key.split(".")[0] for key in own} == {"head", "profiles", *HOLDINGS[name]}
        assert all(torch.equal(tensor, trained[key]) for key, tensor in own.items())


def test_only_the_head_and_a_sites_own_encoders_cross_the_wire(
    tmp_path, monkeypatch, reserves, backbone
):
    federation(tmp_path, reserves)
    sites = {name: Site(read_observations(table)) for name, table in reserves.items()}
    traffic = {site: [] for site in sites.values()}
    answer = transport.answer

    def tapped(site, order):
        traffic[site].append((order, answer(site, order)))
        return traffic[site][-1][1]

    monkeypatch.setattr(transport, "answer", tapped)
    choice = BackboneChoice(str(backbone), str(backbone))
    with coordinating(tmp_path, Training(rounds=2), choice) as (address, finished):
        participate_all(sites, tmp_path, address)
        weights = finished().weights

    for name, site in sites.items():
        (_, declared), *fits = traffic[site]
        own = {key for key in weights if key.split(".")[0] in ("head", *HOLDINGS[name])}
        assert own < set(weights)
        assert list(declared.get_properties_res.properties) == ["declaration"]
        stages = [order.fit_ins.config["stage"].string for order, _ in fits]
        assert stages == ["prepare", "train", "train", "profile", "finish"]
        for stage, (order, reply) in zip(stages, fits, strict=True):
            (down,), (up,) = order.fit_ins.parameters.tensors, reply.fit_res.parameters.tensors
            profiles = {
                f"profiles.{modality}.{field}"
                for modality in HOLDINGS[name]
                for field in ("labels", "directions", "limits")
            }
            if stage == "prepare":
                assert {key.split(".")[0] for key in load(down)} <= set(HOLDINGS[name])
            else:
                assert set(load(down)) == own | (profiles if stage == "finish" else set())
            assert set(load(up)) == {"train": own, "profile": profiles}.get(stage, set())
            assert set(reply.fit_res.metrics) <= set(HOLDINGS[name])
            assert reply.ByteSize() - len(up) < 100
        sent = b"".join(reply.SerializeToString() for _, reply in traffic[site])
        assert not any(text.encode() in sent for text in site.observations.rows["input"])


def test_a_private_site_keeps_its_ledger_beside_its_table(tmp_path, hsa):
    federation(tmp_path, ["a"])
    table = write_table(tmp_path / "a.csv", {"genomic": [LION, IMPALA]})
    (tmp_path / "red.csv").write_text(f"species,category\n{LION},VU\n{IMPALA},LC\n")
    with coordinating(tmp_path, Training(rounds=3)) as (address, finished):
        command = ["site", table, "--key", tmp_path / "a.pem", "--address", address]
        assert hsa(*command, "--red-list", tmp_path / "red.csv").returncode == 0
        assert finished().rounds_by_site == {"a": 3}
    assert 3.95 < json.loads((tmp_path / "a.privacy.json").read_text())["epsilon_spent"] <= 4
    assert_refused(hsa(*command), "trained on privately before")


def test_a_killed_site_does_not_stop_the_round(tmp_path, start):
    federation(tmp_path, ["doomed", "steady"])
    table = write_table(tmp_path / "doomed.csv", {"genomic": [LION, IMPALA]})

    class Killer(Site):
        def fit(self, ins):
            if ins.config.get("round") == 2:
                doomed.kill()
            return super().fit(ins)

    training = Training(rounds=4, local_steps=20)
    with pytest.warns(DataWarning, match="Round 2 goes on without doomed"):  # noqa: SIM117
        with coordinating(tmp_path, training) as (address, finished):
            doomed = start("site", table, "--key", tmp_path / "doomed.pem", "--address", address)
            participate(barcode_site(tmp_path, "steady", Killer), tmp_path / "steady.pem", address)
            strategy = finished()
    assert strategy.rounds_by_site == {"steady": 4, "doomed": 1}
    assert read_header(tmp_path / "model" / MODEL_FILE).round == 4


def test_faulty_hung_and_revoked_sites_leave_the_others_to_finish(tmp_path):
    operator = federation(tmp_path, ["good", "nan", "hung", "revoked"])
    done = threading.Event()

    class Good(Site):
        def fit(self, ins):
            if ins.config.get("round") == 1:
                keys.revoke(operator, "revoked")
            if ins.config["stage"] == "finish":
                done.set()
            return super().fit(ins)

    class NotFinite(Site):
        def fit(self, ins):
            reply = super().fit(ins)
            reply.parameters = pack({k: t * torch.nan for k, t in unpack(reply.parameters).items()})
            return reply

    class Hung(Site):
        def fit(self, ins):
            if ins.config["stage"] == "train":
                done.wait(LONG_S)
            return super().fit(ins)

    kinds = {"good": Good, "nan": NotFinite, "hung": Hung, "revoked": Site}
    sites = {name: barcode_site(tmp_path, name, kind) for name, kind in kinds.items()}
    training = Training(rounds=3, local_steps=1)
    with pytest.warns(DataWarning) as caught:  # noqa: SIM117
        with coordinating(tmp_path, training, round_s=10, min_sites=1) as (address, finished):
            participate_all(sites, tmp_path, address)
            strategy = finished()
    assert strategy.rounds_by_site == {"good": 3, "revoked": 1}
    assert all(tensor.isfinite().all() for tensor in strategy.weights.values())
    said = " ".join(str(warning.message) for warning in caught)
    assert "without nan: its update is rejected" in said
    assert "without hung: it did not answer" in said


def test_rounds_wait_for_a_site_that_left_and_go_on_when_it_returns(tmp_path):
    federation(tmp_path, ["stays", "leaves"])

    class Leaving(Site):
        def fit(self, ins):
            if ins.config.get("round") == 2:
                raise KeyboardInterrupt
            return super().fit(ins)

    def leave_and_return(address):
        with pytest.raises(KeyboardInterrupt):
            participate(barcode_site(tmp_path, "leaves", Leaving), tmp_path / "leaves.pem", address)
        participate(barcode_site(tmp_path, "leaves", Site), tmp_path / "leaves.pem", address)

    training = Training(rounds=4, local_steps=1)
    with (
        pytest.warns(DataWarning, match="without leaves"),
        coordinating(tmp_path, training, min_sites=2) as (address, finished),
        ThreadPoolExecutor() as pool,
    ):
        stays = barcode_site(tmp_path, "stays", Site)
        pool.submit(participate, stays, tmp_path / "stays.pem", address)
        leave_and_return(address)
        assert finished().rounds_by_site == {"stays": 4, "leaves": 3}


def test_coordinators_key_is_valid_for_the_hosts_named(tmp_path):
    keys.make_keys(tmp_path, ["hub.example.org"])
    certificate = keys.Identity.read(tmp_path / "coordinator.pem").certificate
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert names.get_values_for_type(x509.DNSName) == ["localhost", "hub.example.org"]


@pytest.fixture
def endpoint(tmp_path):
    """An open coordinator's address, and the sites that ever got through to it."""
    admitted = []

    class Watched(SimpleClientManager):
        def register(self, client):
            admitted.append(client.cid)
            return False

    operator = federation(tmp_path, ["member", "former"])
    keys.revoke(operator, "former")
    with transport.serving(operator, "127.0.0.1:0", Watched(), print) as address:
        yield address, admitted


def test_unknown_sites_are_refused(tmp_path, hsa, endpoint):
    address, admitted = endpoint
    federation(tmp_path / "other", ["member"])
    table = write_table(tmp_path / "site.csv", {"genomic": [LION]})

    def join(key):
        return hsa("site", table, "--key", tmp_path / key, "--address", address, "--wait", 0)

    assert_refused(join("former.pem"), "not enrolled")
    assert_refused(join("other/member.pem"), "not of that federation")
    assert admitted == []
    join("member.pem")
    assert admitted == ["member"]


def test_a_connection_needs_tls_and_a_certificate_of_the_operators(tmp_path, endpoint):
    address, admitted = endpoint
    federation(tmp_path / "other", ["member"])
    authority = keys.Identity.read(tmp_path / "member.pem").pem()[2]
    key, certificate, _ = keys.Identity.read(tmp_path / "other" / "member.pem").pem()
    direct = [("grpc.enable_http_proxy", 0)]
    channels = [
        grpc.insecure_channel(address, direct),
        grpc.secure_channel(address, grpc.ssl_channel_credentials(authority), direct),
        grpc.secure_channel(
            address, grpc.ssl_channel_credentials(authority, key, certificate), direct
        ),
    ]
    for channel in channels:
        with channel, pytest.raises(grpc.RpcError) as refusal:
            next(FlowerServiceStub(channel).Join(iter([]), timeout=LONG_S))
        assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE
    assert admitted == []


def test_a_port_in_use_is_refused(tmp_path, hsa):
    operator = federation(tmp_path, ["a"])
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        process = hsa("coordinator", operator, "--out", tmp_path / "model", "--address", port)
    assert_refused(process, "in use")


def test_keys_are_private_and_never_overwritten(tmp_path, hsa):
    operator = federation(tmp_path, ["a"])
    before = (operator / "authority.pem").read_bytes()
    assert_refused(hsa("keys", operator), "never overwritten")
    assert_refused(hsa("enrol", operator, "A", "--out", tmp_path / "new.pem"), "revoke it first")
    assert_refused(hsa("enrol", operator, "b", "--out", tmp_path / "a.pem"), "never overwritten")
    assert_refused(hsa("enrol", operator, "../b", "--out", tmp_path / "b.pem"), "name")
    assert (operator / "authority.pem").read_bytes() == before
    assert list(keys.enrolled(operator)) == ["a"]
    if os.name == "posix":
        assert {stat.S_IMODE(key.stat().st_mode) for key in tmp_path.rglob("*.pem")} == {0o600}


def test_enrolling_needs_the_operators_folder(tmp_path):
    federation(tmp_path, ["a"])
    with pytest.raises(InputError, match=r"authority\.pem"):
        keys.enrol(tmp_path, "b", tmp_path / "b.pem")
