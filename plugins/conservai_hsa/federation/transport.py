"""Flower's gRPC protocol, carried over mutual TLS.

Flower's own servers either ask a site for no certificate, or share the sites' port with routes
that register nodes and start runs. So its one streaming method is served here, and nothing else.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import grpc
from flwr.client import Client
from flwr.common import serde
from flwr.proto.transport_pb2 import ClientMessage, ServerMessage
from flwr.proto.transport_pb2_grpc import FlowerServiceStub, add_FlowerServiceServicer_to_server
from flwr.server import ClientManager
from flwr.server.superlink.fleet.grpc_bidi.flower_service_servicer import FlowerServiceServicer
from flwr.server.superlink.fleet.grpc_bidi.grpc_bridge import GrpcBridgeClosed
from flwr.server.superlink.fleet.grpc_bidi.grpc_client_proxy import GrpcClientProxy

from conservai_geo import InputError
from conservai_hsa.federation.keys import Identity, site_name

Report = Callable[[str], None]
_MOST_SITES = 256
_RETRY_S = 1
_OPTIONS = [
    ("grpc.max_send_message_length", 2**30),
    ("grpc.max_receive_message_length", 2**30),
    # Pings find a peer that went away without a word, as on a lost radio link.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.keepalive_timeout_ms", 120_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    ("grpc.so_reuseport", 0),
    ("grpc.enable_http_proxy", 0),
]


def split_address(address: str) -> tuple[str, int]:
    """Return the host and the port. A port alone means loopback.

    >>> split_address("9092"), split_address("[::1]:80")
    (('127.0.0.1', 9092), ('[::1]', 80))
    """
    match = re.fullmatch(r"(?:([\w.-]+|\[[\da-fA-F:]+\])?:)?(\d{1,5})", address.strip())
    if not match or int(match[2]) > 65535:
        raise InputError(f"An address is HOST:PORT, such as 127.0.0.1:9092, not {address!r}.")
    return match[1] or "127.0.0.1", int(match[2])


class _Authenticator(FlowerServiceServicer):
    """Lets an enrolled site through to Flower's servicer, under its enrolled name."""

    def __init__(self, keys: Path, sites: ClientManager, say: Report) -> None:
        super().__init__(sites)
        self.keys, self.say = keys, say

    def Join(self, replies: Iterator[ClientMessage], context: Any) -> Iterator[ServerMessage]:
        name = site_name(self.keys, context.auth_context()["x509_pem_cert"][0])
        if name is None:
            self.say(f"Refused a site that is not enrolled, from {context.peer()}.")
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "this site is not enrolled")
        if name in self.client_manager.all():
            context.abort(grpc.StatusCode.ALREADY_EXISTS, "this key is connected already")
        servicer = FlowerServiceServicer(
            self.client_manager,
            grpc_client_proxy_factory=lambda _, bridge: GrpcClientProxy(str(name), bridge),
        )
        with suppress(GrpcBridgeClosed, grpc.RpcError):
            yield from servicer.Join(replies, context)


@contextmanager
def serving(keys: Path, address: str, sites: ClientManager, say: Report) -> Iterator[str]:
    """Register each enrolled site that connects with `sites`. Yield the address that is bound."""
    key, certificate, authority = Identity.read(keys / "coordinator.pem").pem()
    credentials = grpc.ssl_server_credentials(
        [(key, certificate)], authority, require_client_auth=True
    )
    server = grpc.server(
        ThreadPoolExecutor(_MOST_SITES), options=_OPTIONS, maximum_concurrent_rpcs=_MOST_SITES
    )
    add_FlowerServiceServicer_to_server(_Authenticator(keys, sites, say), server)
    host, port = split_address(address)
    try:
        port = server.add_secure_port(f"{host}:{port}", credentials)
    except RuntimeError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: it is in use, or is not this machine's. "
            "Choose another --address."
        ) from error
    server.start()
    try:
        yield f"{host}:{port}"
    finally:
        server.stop(grace=1).wait()


def participate(site: Client, identity: Identity, address: str, wait_s: float, say: Report) -> None:
    """Answer the coordinator until it has finished, and reconnect after each break."""
    host, port = split_address(address)
    key, certificate, authority = identity.pem()
    credentials = grpc.ssl_channel_credentials(authority, key, certificate)
    lost_at: float | None = None
    while True:
        reason = "it closed the connection"
        replies: SimpleQueue[ClientMessage | None] = SimpleQueue()
        with grpc.secure_channel(f"dns:///{host}:{port}", credentials, _OPTIONS) as channel:
            try:
                for order in FlowerServiceStub(channel).Join(iter(replies.get, None)):
                    if order.HasField("reconnect_ins"):
                        return
                    if order.HasField("get_properties_ins"):
                        say(f"Connected to {host}:{port}.")
                    replies.put(answer(site, order))
                    lost_at = None
            except grpc.RpcError as error:
                reason = _describe_fault(error, address)
            finally:
                replies.put(None)
        if lost_at is None:
            lost_at = time.monotonic()
            say(f"Waiting up to {wait_s:g} s for the coordinator: {reason}.")
        if time.monotonic() - lost_at >= wait_s:
            raise ConnectionError(f"Gave up on the coordinator at {address}: {reason}.")
        time.sleep(_RETRY_S)


def answer(site: Client, order: ServerMessage) -> ClientMessage:
    if order.HasField("get_properties_ins"):
        request = serde.get_properties_ins_from_proto(order.get_properties_ins)
        reply = serde.get_properties_res_to_proto(site.get_properties(request))
        return ClientMessage(get_properties_res=reply)
    if order.HasField("fit_ins"):
        fitted = site.fit(serde.fit_ins_from_proto(order.fit_ins))
        return ClientMessage(fit_res=serde.fit_res_to_proto(fitted))
    raise ConnectionError("The coordinator asked for something that a site does not give.")


def _describe_fault(error: Any, address: str) -> str:
    """Describe a fault that may pass, and raise for one that it will not."""
    details = (error.details() or "").lower()
    if error.code() == grpc.StatusCode.UNAUTHENTICATED:
        raise InputError(f"{address} refused this site: it is not enrolled. Ask the operator.")
    if "hostname verification" in details or "not in peer certificate" in details:
        raise InputError(
            f"The coordinator's certificate is not for {address}. Use a name that the operator "
            "gave to `conservai hsa keys --host`."
        )
    if "certificate" in details:
        raise InputError(
            f"The connection to {address} was refused: this key is not of that federation. "
            "Ask its operator to enrol this site."
        )
    if error.code() == grpc.StatusCode.ALREADY_EXISTS:
        return "another process is connected with this site's key"
    return "it cannot be reached"
