"""The storage SCU."""

import socket
import ssl
from typing import Any

from pydicom import Dataset, uid
from pynetdicom import AE, evt

from neuroserve.gateway.failures import DownError, RefusedError
from neuroserve.gateway.peers import TIMEOUT_SECONDS, Node

_SYNTAXES = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
_SUCCESS, DUPLICATE = 0x0000, 0x0111
_WARNING_DIGIT, _OUT_OF_RESOURCES_BYTE = 0xB, 0xA7


class Sender:
    def __init__(self, title: str, pacs: Node, tls: ssl.SSLContext | None) -> None:
        self._title = title
        self._pacs = pacs
        self._tls = tls

    def store(self, results: list[Dataset]) -> None:
        """Each is offered, so that a PACS that takes no SEG still gets the report."""
        association = self._associate(results)
        refusals = []
        try:
            accepted = {context.abstract_syntax for context in association.accepted_contexts}
            for result in results:
                if result.SOPClassUID not in accepted:
                    refusals.append(f"The PACS does not take {result.SOPClassUID.name}.")
                    continue
                status = association.is_established and association.send_c_store(result)
                if not status:
                    raise DownError("The PACS broke off while it was sent a result.")
                refusals += refusal_in(status.Status, result)
        finally:
            association.release()
        if refusals:
            raise RefusedError(" ".join(refusals))

    def _associate(self, results: list[Dataset]) -> Any:
        entity, pacs = AE(self._title), self._pacs
        entity.connection_timeout = TIMEOUT_SECONDS
        for sop_class in dict.fromkeys(result.SOPClassUID for result in results):
            entity.add_requested_context(sop_class, _SYNTAXES)
        try:
            association = entity.associate(
                pacs.host,
                pacs.port,
                ae_title=pacs.title,
                tls_args=(self._tls, pacs.host) if self._tls else None,
                evt_handlers=[(evt.EVT_CONN_OPEN, _send_at_once)],
            )
        except OSError:
            raise DownError(f"The PACS's name {pacs.host} is not known.") from None
        if association.is_rejected:
            raise DownError(
                f"The PACS rejects {self._title} calling {pacs.title}. Register it there."
            )
        if not (association.is_established or association.rejected_contexts):
            cause = ", or TLS with it failed" if self._tls else ""
            raise DownError(f"The PACS at {pacs.host}:{pacs.port} cannot be reached{cause}.")
        return association


def refusal_in(status: int, result: Dataset) -> list[str]:
    """Nothing if the PACS now has the result."""
    if status >> 8 == _OUT_OF_RESOURCES_BYTE:
        raise DownError(f"The PACS is out of resources (0x{status:04X}).")
    if status in (_SUCCESS, DUPLICATE) or status >> 12 == _WARNING_DIGIT:
        return []
    return [f"The PACS refuses the {result.Modality} with 0x{status:04X}."]


def _send_at_once(event: Any) -> None:
    event.assoc.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
