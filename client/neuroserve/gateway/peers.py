"""Who may call, where results go, and the TLS for both."""

import ipaddress
import re
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from neuroserve.errors import NeuroserveError

TIMEOUT_SECONDS = 30
_TITLE = r"[ -\[\]-~]{1,16}"


def ae_title(text: str) -> str:
    if not re.fullmatch(_TITLE, text.strip()):
        raise NeuroserveError(f"{text!r} is no AE title: use 1 to 16 ASCII characters.")
    return text.strip()


@dataclass(frozen=True)
class Caller:
    title: str
    network: ipaddress.IPv4Network | ipaddress.IPv6Network | None

    @classmethod
    def parse(cls, text: str) -> Self:
        title, _, where = text.partition("@")
        try:
            return cls(ae_title(title), ipaddress.ip_network(where, False) if where else None)
        except ValueError:
            raise NeuroserveError(
                f"{text!r} is no caller. Write PACS, PACS@10.0.0.5 or PACS@10.0.0.0/24."
            ) from None

    def matches(self, title: str, address: str) -> bool:
        ip = ipaddress.ip_address(address)
        ip = getattr(ip, "ipv4_mapped", None) or ip
        return title == self.title and (self.network is None or ip in self.network)


@dataclass(frozen=True)
class Node:
    title: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = re.fullmatch(r"(.+)@\[?([^@\[\]\s]+?)]?:(\d{1,5})", text)
        if not parts or int(parts[3]) >= 2**16:
            raise NeuroserveError(f"{text!r} is no PACS. Write AE@HOST:PORT, or a DICOMweb URL.")
        return cls(ae_title(parts[1]), parts[2], int(parts[3]))


class _ListeningContext(ssl.SSLContext):
    def wrap_socket(self, sock: socket.socket, *_: Any, **__: Any) -> ssl.SSLSocket:
        """pynetdicom would shake hands in its accepting thread, where one caller stalls all."""
        sock.settimeout(TIMEOUT_SECONDS)
        return super().wrap_socket(sock, server_side=True, do_handshake_on_connect=False)


@dataclass(frozen=True)
class Certificates:
    cert: Path | None
    key: Path | None
    ca: Path | None

    def for_listening(self) -> ssl.SSLContext | None:
        if not self.cert:
            return None
        context = _ListeningContext(ssl.PROTOCOL_TLS_SERVER)
        context.verify_mode = ssl.CERT_REQUIRED if self.ca else ssl.CERT_NONE
        return self._loaded(context)

    def for_calling(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if not self.ca:
            context.load_default_certs()
        return self._loaded(context)

    def _loaded(self, context: ssl.SSLContext) -> ssl.SSLContext:
        try:
            if self.ca:
                context.load_verify_locations(self.ca)
            if self.cert:
                context.load_cert_chain(self.cert, self.key, password="")
        except OSError as error:
            raise NeuroserveError(
                f"--dicom-cert, --dicom-key or --dicom-ca is no unencrypted PEM file: {error}"
            ) from None
        return context
