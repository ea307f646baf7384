"""TLS and tokens, from files that can be replaced while the server runs."""

import hashlib
import ipaddress
import logging
import re
import ssl
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Generic, TypeVar

import grpc

from neuroserve_server.errors import NeuroserveError
from neuroserve_server.settings import Settings

_LOG = logging.getLogger(__name__)
_Value = TypeVar("_Value")

_RECHECK_SECONDS = 1.0
_TOKEN = re.compile(r"[!-~]{16,}")


class _Renewable(Generic[_Value]):
    """What some files hold. A faulty or half-written renewal leaves the last good value."""

    def __init__(self, files: list[Path], parse: Callable[[list[bytes]], _Value]) -> None:
        self._files = files
        self._parse = parse
        self._contents = self._read()
        self._value = parse(self._contents)
        self._checked = time.monotonic()

    def current(self) -> _Value:
        if time.monotonic() - self._checked > _RECHECK_SECONDS:
            self._checked = time.monotonic()
            try:
                if (contents := self._read()) != self._contents:
                    self._contents = contents
                    self._value = self._parse(contents)
                    _LOG.info("Loaded the renewed %s", self._files[0])
            except NeuroserveError as error:
                _LOG.error("A renewal was not taken: %s", error)
        return self._value

    def _read(self) -> list[bytes]:
        try:
            return [file.read_bytes() for file in self._files]
        except OSError as error:
            raise NeuroserveError(f"{error.filename} cannot be read: {error.strerror}.") from None


class Security:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._certificate: _Renewable[grpc.ServerCertificateConfiguration] | None = None
        self._tokens: _Renewable[set[bytes]] | None = None
        if settings.private_socket:  # its folder keeps others out
            return
        _check_exposure(settings)
        if settings.tls_cert and settings.tls_key:
            self._pem_files = [settings.tls_cert, settings.tls_key]
            self._pem_files += [settings.client_ca] if settings.client_ca else []
            self._certificate = _Renewable(self._pem_files, self._configuration)
        if settings.tokens:
            self._tokens = _Renewable([settings.tokens], _token_digests)

    def add_port(self, server: grpc.Server, address: str) -> int:
        if self._certificate is None:
            return server.add_insecure_port(address)
        credentials = grpc.dynamic_ssl_server_credentials(
            self._certificate.current(),
            self._certificate.current,  # gRPC asks at each handshake
            require_client_authentication=self._settings.client_ca is not None,
        )
        return server.add_secure_port(address, credentials)

    def admits(self, metadata: Iterable[tuple[str, str | bytes]]) -> bool:
        if self._tokens is None:
            return True
        scheme, _, token = str(dict(metadata).get("authorization")).partition(" ")
        return scheme.lower() == "bearer" and _digest(token.strip()) in self._tokens.current()

    def _configuration(self, contents: list[bytes]) -> grpc.ServerCertificateConfiguration:
        chain, key, *authority = contents
        trial = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            trial.load_cert_chain(self._pem_files[0], self._pem_files[1], password="")
        except OSError:
            raise NeuroserveError(
                "--tls-cert and --tls-key must be a certificate and its unencrypted key, as PEM."
            ) from None
        try:
            if authority:
                trial.load_verify_locations(self._settings.client_ca)
        except OSError:
            raise NeuroserveError("--client-ca must hold certificates, as PEM.") from None
        return grpc.ssl_server_certificate_configuration([(key, chain)], *authority)


def _check_exposure(settings: Settings) -> None:
    if bool(settings.tls_cert) != bool(settings.tls_key):
        raise NeuroserveError("TLS needs both --tls-cert and --tls-key.")
    if settings.client_ca and not settings.tls_cert:
        raise NeuroserveError("--client-ca needs TLS: give --tls-cert and --tls-key too.")
    is_safe = settings.tls_cert and (settings.tokens or settings.client_ca)
    if not (is_safe or settings.behind_mesh or _is_loopback(settings.host)):
        raise NeuroserveError(
            f"Listening on {settings.host} needs encryption (--tls-cert and --tls-key) and "
            "authentication (--tokens or --client-ca). If a service mesh provides both, "
            "say so with --behind-mesh."
        )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _token_digests(contents: list[bytes]) -> set[bytes]:
    lines = contents[0].decode("utf-8-sig", "replace").splitlines()
    tokens = [line.strip() for line in lines if line.strip()]
    if not tokens or not all(map(_TOKEN.fullmatch, tokens)):
        raise NeuroserveError(
            "--tokens must hold one token a line: 16 or more ASCII characters, without spaces."
        )
    return set(map(_digest, tokens))


def _digest(token: str) -> bytes:
    """Digests are compared, so the time that it takes tells nothing of a token."""
    return hashlib.sha256(token.encode(errors="replace")).digest()
