"""The storage and verification SCP."""

import io
import logging
import socket
import ssl
import zlib
from typing import Any

from pydicom import Dataset, uid
from pydicom.filereader import read_dataset
from pynetdicom import AE, _config, evt
from pynetdicom.pdu_primitives import A_RELEASE
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import AssociationSocket

from neuroserve.gateway import metrics
from neuroserve.gateway.failures import SpoolFullError
from neuroserve.gateway.intake import admit
from neuroserve.gateway.peers import TIMEOUT_SECONDS, Caller
from neuroserve.gateway.spool import Spool

_LOG = logging.getLogger(__name__)
_SUCCESS, _OUT_OF_RESOURCES, _CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
_UNKNOWN_CALLING_TITLE, _UNKNOWN_CALLED_TITLE = 3, 7
_SERIES_UID = 0x0020000E
_POLL_SECONDS = 0.0002  # each instance waits twice for pynetdicom's loop, by default 1 ms
_PDU_BYTES = 2**20
_LARGEST_HEADER_BYTES = 2**24
_LARGEST_INSTANCE_BYTES = 2**30
_PREFERRED = (
    *uid.UncompressedTransferSyntaxes,
    *(uid.JPEGLosslessSV1, uid.JPEGLossless, uid.JPEGLSLossless, uid.JPEG2000Lossless),
    uid.RLELossless,
)

_config.UNRESTRICTED_STORAGE_SERVICE = True  # a PACS gives up on a study over one private object


class Receiver:
    def __init__(self, spool: Spool, title: str, callers: list[Caller]) -> None:
        """With no `callers`, anyone may call."""
        self._spool = spool
        self._callers = callers
        self._entity = AE(title)
        self._entity.maximum_pdu_size = _PDU_BYTES
        self._entity.add_supported_context(Verification)

    def listen(self, host: str, port: int, tls: ssl.SSLContext | None) -> int:
        """Returns the port."""
        handlers: Any = [
            (evt.EVT_CONN_OPEN, _on_connection),
            (evt.EVT_REQUESTED, self._on_request),
            (evt.EVT_C_STORE, self._on_store),
            (evt.EVT_ACSE_RECV, self._on_primitive),
            (evt.EVT_CONN_CLOSE, self._on_broken),
            (evt.EVT_ABORTED, self._on_broken),
        ]
        server = self._entity.start_server((host, port), False, tls, handlers)
        assert server
        return int(server.server_address[1])

    def close(self) -> None:
        self._entity.shutdown()

    def _on_request(self, event: Any) -> None:
        request, address = event.assoc.requestor.primitive, event.assoc.requestor.address
        calling, called = request.calling_ae_title.strip(), request.called_ae_title.strip()
        # pynetdicom would go on to accept if this handler raised.
        cause = _UNKNOWN_CALLING_TITLE
        try:
            if not self._callers or any(one.matches(calling, address) for one in self._callers):
                cause = 0 if called == self._entity.ae_title else _UNKNOWN_CALLED_TITLE
        finally:
            if cause:
                which = (
                    "it is not allowed"
                    if cause == _UNKNOWN_CALLING_TITLE
                    else f"it called {called!r}"
                )
                _LOG.warning("Rejected %r at %s: %s.", calling, address, which)
                event.assoc.acse.send_reject(1, 1, cause)
                event.assoc.kill()
        for context in request.presentation_context_definition_list:  # the first is accepted
            context.transfer_syntax.sort(key=lambda syntax: syntax not in _PREFERRED)

    def _on_store(self, event: Any) -> Dataset:
        event.assoc.dul.socket.recv.room = _LARGEST_INSTANCE_BYTES
        try:
            admit(_header(event), event.encoded_dataset(), event.assoc, self._spool)
        except SpoolFullError as error:
            return _refusal("no_room", _OUT_OF_RESOURCES, str(error))
        except Exception as error:  # damage surfaces as any exception
            if isinstance(error, OSError) and error.errno:
                return _refusal("no_room", _OUT_OF_RESOURCES, f"The spool fails: {error.strerror}.")
            return _refusal(
                "invalid", _CANNOT_UNDERSTAND, "It has no valid study, series and instance UID."
            )
        return _status(_SUCCESS)

    def _on_primitive(self, event: Any) -> None:
        if isinstance(event.primitive, A_RELEASE):  # before the caller hears the answer
            self._spool.part_with(event.assoc, in_good_order=True)

    def _on_broken(self, event: Any) -> None:
        self._spool.part_with(event.assoc, in_good_order=False)


class _BoundedReader:
    """pynetdicom holds an instance in memory, and would take one of any size."""

    def __init__(self, connection: AssociationSocket) -> None:
        self._read = connection.recv
        self.room = _LARGEST_INSTANCE_BYTES

    def __call__(self, size_bytes: int) -> bytearray:
        self.room -= size_bytes
        if self.room < 0:
            _LOG.warning("Closed a connection that brought over 1 GiB in one message.")
            raise ConnectionAbortedError
        return self._read(size_bytes)


def _on_connection(event: Any) -> None:
    connection = event.assoc.dul.socket
    connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.socket.settimeout(TIMEOUT_SECONDS)
    event.assoc.dul._run_loop_delay = _POLL_SECONDS
    connection.recv = _BoundedReader(connection)


def _header(event: Any) -> Dataset:
    syntax, stream = event.context.transfer_syntax, event.request.DataSet
    stream.seek(0)
    if syntax.is_deflated:
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        stream = io.BytesIO(inflater.decompress(stream.read(), _LARGEST_HEADER_BYTES))
    encoding = syntax.is_implicit_VR, syntax.is_little_endian
    return read_dataset(stream, *encoding, stop_when=lambda tag, *_: tag > _SERIES_UID)


def _refusal(outcome: str, code: int, comment: str) -> Dataset:
    metrics.INSTANCES.labels(outcome).inc()
    _LOG.warning("Refused an instance with 0x%04X. %s", code, comment)
    status = _status(code)
    status.ErrorComment = comment[:64]
    return status


def _status(code: int) -> Dataset:
    status = Dataset()
    status.Status = code
    return status
