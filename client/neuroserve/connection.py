"""How the client reaches its servers: addresses, TLS, credentials and round robin."""

import ipaddress
import json
import os
import re
import socket
import threading
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import grpc

from neuroserve.errors import NeuroserveError
from neuroserve.v1.service_pb2_grpc import NeuroserveServiceStub

File = str | os.PathLike[str]
_Channel = TypeVar("_Channel", grpc.Channel, grpc.aio.Channel)

_ADDRESS = re.compile(r"(?:dns:///)?(?:\[(?P<v6>[^]]+)]|(?P<name>[^\s:/]+)):(?P<port>\d{1,5})")
_TOKEN = re.compile(r"[!-~]+")
_OPTIONS = (
    ("grpc.max_receive_message_length", 2**29),  # a small input can have a large mask array
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.service_config", json.dumps({"loadBalancingConfig": [{"round_robin": {}}]})),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),  # pods come and go faster than 30 s
    ("grpc.keepalive_time_ms", 30_000),  # during a call, to notice a machine that has died
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.enable_http_proxy", 0),  # a web proxy has no business with scans
)


@dataclass(frozen=True)
class Connection:
    """One HOST:PORT, or several with commas between. Calls go to all their addresses in turn.

    Unless `tls` says otherwise, TLS is used for all but a loopback address with no TLS option.
    """

    address: str
    _: KW_ONLY
    tls: bool | None = None
    ca: File | None = None  # what signed the server's certificate; else the public authorities
    cert: File | None = None  # the client's certificate, with its key unless `key` is given
    key: File | None = None
    server_name: str | None = None  # the name in the server's certificate, if not the host's
    token: str | None = field(default=None, repr=False)
    token_file: File | None = None  # read for each call; its first line is the token

    def __post_init__(self) -> None:
        if self.key and not self.cert:
            raise NeuroserveError("A key needs its certificate: give --cert too.")
        if self.tls is False and (self.ca or self.cert):
            raise NeuroserveError("--plaintext cannot be used with --ca or --cert.")

    def __str__(self) -> str:
        return self.address

    @property
    def uses_tls(self) -> bool:
        if self.tls is not None:
            return self.tls
        is_local = all(is_loopback(host) for host, _ in self._servers())
        return bool(self.ca or self.cert or self.server_name) or not is_local

    def metadata(self) -> tuple[tuple[str, str], ...]:
        if self.token_file:
            text = _read(self.token_file).decode("utf-8-sig", "replace")
        elif self.token:
            text = self.token
        else:
            return ()
        token = text.strip().partition("\n")[0].strip()
        if not _TOKEN.fullmatch(token):
            raise NeuroserveError("The token must be one line of ASCII, without spaces.")
        return (("authorization", f"Bearer {token}"),)

    def channel(self) -> grpc.Channel:
        channel: grpc.Channel = self._open(grpc)
        return channel

    def async_channel(self) -> grpc.aio.Channel:
        channel: grpc.aio.Channel = self._open(grpc.aio)
        return channel

    def _open(self, library: Any) -> Any:
        servers = self._servers()
        target = _resolved(servers) if len(servers) > 1 else self.address
        if not self.uses_tls:
            return library.insecure_channel(target, _OPTIONS)
        credentials = grpc.ssl_channel_credentials(
            _pem(self.ca, "CERTIFICATE"),
            _pem(self.key or self.cert, "PRIVATE KEY"),
            _pem(self.cert, "CERTIFICATE"),
        )
        name = self.server_name or (servers[0][0] if len(servers) > 1 else None)
        named = [("grpc.ssl_target_name_override", name)] if name else []
        return library.secure_channel(target, credentials, [*_OPTIONS, *named])

    def _servers(self) -> list[tuple[str, int]]:
        if self.address.startswith("unix:"):
            return []
        servers = []
        for address in self.address.split(","):
            if not (parts := _ADDRESS.fullmatch(address.strip())):
                raise NeuroserveError(f"{address!r} is not an address. Write it as HOST:PORT.")
            servers.append((parts["v6"] or parts["name"], int(parts["port"])))
        return servers


class Link(Generic[_Channel]):
    """A stub that sends the token, on a channel that is replaced when a certificate is renewed."""

    def __init__(self, connection: Connection, connect: Callable[[Connection], _Channel]) -> None:
        connection.metadata()  # a bad token is reported before any work
        self.channels: list[_Channel] = []  # the earlier ones may still carry calls
        self._connection = connection
        self._connect: Callable[[Connection], _Channel] = connect
        self._files = [Path(f) for f in (connection.ca, connection.cert, connection.key) if f]
        self._lock = threading.Lock()
        self._open()

    @property
    def stub(self) -> Any:
        with self._lock:
            if self._versions != self._file_versions():
                self._open()
            return self._stub

    def _file_versions(self) -> list[int]:
        return [file.stat().st_mtime_ns for file in self._files if file.exists()]

    def _open(self) -> None:
        versions = self._file_versions()
        self.channels.append(self._connect(self._connection))
        stub = NeuroserveServiceStub(self.channels[-1])
        for name, method in vars(stub).items():
            setattr(stub, name, partial(self._call, method))
        self._stub: NeuroserveServiceStub = stub
        self._versions: list[int] = versions

    def _call(self, method: Callable[..., Any], request: Any, **options: Any) -> Any:
        return method(request, metadata=self._connection.metadata(), **options)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _resolved(servers: list[tuple[str, int]]) -> str:
    """gRPC takes a list of servers only as numbers, all of one family."""
    for scheme, family, form in (
        ("ipv4", socket.AF_INET, "{}:{}"),
        ("ipv6", socket.AF_INET6, "[{}]:{}"),
    ):
        try:
            found = [i[4] for s in servers for i in socket.getaddrinfo(*s, family)]
        except socket.gaierror:
            continue
        return f"{scheme}:" + ",".join(dict.fromkeys(form.format(*place) for place in found))
    raise NeuroserveError("One of the servers has a name that is not known. Check its spelling.")


def _pem(file: File | None, kind: str) -> bytes | None:
    if file is None:
        return None
    content = _read(file)
    if f"{kind}-----".encode() not in content or b"ENCRYPTED" in content:
        raise NeuroserveError(f"{file} holds no {kind.lower()} in unencrypted PEM form.")
    return content


def _read(file: File) -> bytes:
    try:
        return Path(file).read_bytes()
    except OSError as error:
        raise NeuroserveError(f"{file} cannot be read: {error.strerror}.") from None
