"""WADO-RS and STOW-RS."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import requests
from dicomweb_client.web import DICOMwebClient
from pydicom import Dataset
from requests.auth import HTTPBasicAuth

from neuroserve.errors import NeuroserveError
from neuroserve.gateway.failures import DownError, RefusedError
from neuroserve.gateway.peers import TIMEOUT_SECONDS, Certificates
from neuroserve.gateway.sender import refusal_in

_NO_FAULT_OF_THE_STUDY = (401, 403, 408, 429, 502, 503, 504, 507)
_CONFLICT = 409
_PROCESSING_FAILURE = 0x0110


class Web:
    def __init__(self, url: str, certificates: Certificates, credentials: Path | None) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise NeuroserveError(
                "Write a DICOMweb URL as https://HOST/dicom-web, "
                "and put a password in --dicomweb-auth-file."
            )
        self._url = url.rstrip("/")
        self._certificates = certificates
        self._credentials = credentials

    def instances(self, study_uid: str) -> Iterator[tuple[Dataset, bytes]]:
        with self._client() as client:
            for instance in client.iter_study(study_uid, (("application/dicom", "*"),)):
                if instance.get("StudyInstanceUID") != study_uid:
                    raise RefusedError("The PACS answered with another study.")
                instance.save_as(buffer := io.BytesIO())
                yield instance, buffer.getvalue()

    def store(self, results: list[Dataset]) -> None:
        """Each is offered, so that a PACS that takes no SEG still gets the report."""
        refusals = []
        for result in results:
            try:
                with self._client() as client:
                    failures = _store(client, result).get("FailedSOPSequence", ())
                for failure in failures:
                    refusals += refusal_in(
                        failure.get("FailureReason", _PROCESSING_FAILURE), result
                    )
            except RefusedError as error:
                refusals.append(str(error))
        if refusals:
            raise RefusedError(" ".join(refusals))

    @contextmanager
    def _client(self) -> Iterator[DICOMwebClient]:
        """The texts of requests' errors hold the URL, and with it the study's UID."""
        try:
            with self._session() as session:
                client = DICOMwebClient(
                    self._url, session, permissive_uid=True, timeout=(TIMEOUT_SECONDS, 300)
                )
                client.set_http_retry_params(retry=False)
                yield client
        except requests.HTTPError as error:
            code = 0 if error.response is None else error.response.status_code
            kind = DownError if code in _NO_FAULT_OF_THE_STUDY else RefusedError
            raise kind(f"The PACS answers DICOMweb with HTTP {code}.") from None
        except requests.RequestException as error:
            raise DownError(f"The PACS's DICOMweb fails: {type(error).__name__}.") from None
        except (NeuroserveError, FileNotFoundError):
            raise
        except Exception:  # damage surfaces as any exception
            raise RefusedError("The PACS's DICOMweb answer cannot be read.") from None

    def _session(self) -> requests.Session:
        session, files = requests.Session(), self._certificates
        session.trust_env = False  # a web proxy has no business with scans
        session.max_redirects = 0
        session.verify = str(files.ca) if files.ca else True
        session.cert = (str(files.cert), str(files.key or files.cert)) if files.cert else None
        if self._credentials:  # read each time, since tokens are renewed
            line = self._credentials.read_text("utf-8-sig", "replace").strip()
            if not (line.isprintable() and (":" in line or line.startswith("Bearer "))):
                raise DownError(
                    "--dicomweb-auth-file must be one line of UTF-8: USER:PASSWORD or Bearer TOKEN."
                )
            if line.startswith("Bearer "):
                session.headers["Authorization"] = line
            else:
                user, _, password = line.encode().partition(b":")  # requests would use Latin-1
                session.auth = HTTPBasicAuth(user, password)
        return session


def _store(client: DICOMwebClient, result: Dataset) -> Dataset:
    try:
        return client.store_instances([result])
    except requests.HTTPError as error:
        if error.response is not None and error.response.status_code == _CONFLICT:
            with suppress(ValueError):  # the body says whether the PACS has it already
                if "FailedSOPSequence" in (answer := Dataset.from_json(error.response.text)):
                    return answer
        raise
