"""`neuroserve gateway`, with `status`, `retry` and `pull`."""

import json as jsonlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option, Typer

from neuroserve.cli import options
from neuroserve.cli.tables import print_table
from neuroserve.client import Client
from neuroserve.connection import is_loopback
from neuroserve.errors import NeuroserveError
from neuroserve.wire import DEFAULT_TIMEOUT_SECONDS

if TYPE_CHECKING:
    from neuroserve.gateway.layout import Layout

# ruff: noqa: PLC0415  (the DICOM libraries are slow to import, and no other command needs them)

app = Typer()
_SPOOL = Path("~/.local/state/neuroserve/spool")


def _option(name: str, text: str, panel: str | None = None, **more: Any) -> Any:
    variable = f"NEUROSERVE_GATEWAY_{name.upper().replace('-', '_')}"
    return Option(f"--{name}", envvar=variable, help=text, rich_help_panel=panel, **more)


def _file(name: str, text: str) -> Any:
    return _option(name, text, "Security", exists=True, dir_okay=False)


SpoolFolder = Annotated[Path, _option("spool", "The folder that holds the studies.", "Spool")]
Uids = Annotated[list[str], Argument(metavar="STUDY_UID...")]


@app.callback(invoke_without_command=True)
@options.connected
def gateway(
    context: Context,
    to: Annotated[str, _option("to", "The PACS: AE@HOST:PORT, or a DICOMweb URL.")] = "",
    dicomweb: Annotated[str, _option("dicomweb", "A DICOMweb URL to pull studies from.")] = "",
    ae_title: Annotated[str, _option("ae-title", "The gateway's own.")] = "NEUROSERVE",
    host: Annotated[str, _option("host", "The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, _option("port", "For C-STORE.", min=0, max=65535)] = 11112,
    metrics_port: Annotated[int, _option("metrics-port", "For /metrics.", min=0, max=65535)] = 9091,
    allow: Annotated[
        list[str] | None, _option("allow", "A caller, as AE, AE@IP or AE@IP/BITS.", "Security")
    ] = None,
    dicom_cert: Annotated[Path | None, _file("dicom-cert", "Listen with TLS, as this.")] = None,
    dicom_key: Annotated[Path | None, _file("dicom-key", "Its key, if in another file.")] = None,
    dicom_ca: Annotated[Path | None, _file("dicom-ca", "Signed the PACS's certificate.")] = None,
    to_tls: Annotated[
        bool, _option("to-tls", "Use TLS for C-STORE to the PACS.", "Security")
    ] = False,
    dicomweb_auth_file: Annotated[
        Path | None, _file("dicomweb-auth-file", "Holds USER:PASSWORD, or Bearer TOKEN.")
    ] = None,
    spool: SpoolFolder = _SPOOL,
    spool_gb: Annotated[float, _option("spool-gb", "Its limit.", "Spool", min=0)] = 10,
    quiet_seconds: Annotated[
        float, _option("quiet-seconds", "How long nothing must have come.", "Spool", min=0)
    ] = 20,
    keep_hours: Annotated[
        float, _option("keep-hours", "For a finished study.", "Spool", min=0)
    ] = 24,
    keep_set_aside_hours: Annotated[
        float, _option("keep-set-aside-hours", "For a study that is set aside.", "Spool", min=0)
    ] = 72,
    attempts: Annotated[int, _option("attempts", "Of a step that is refused.", "Spool", min=1)] = 8,
    thorough: options.Thorough = False,
    model: options.Model = "",
    server: options.Server = None,
    timeout: options.Timeout = DEFAULT_TIMEOUT_SECONDS,
) -> None:
    """Take studies from a PACS, and store a SEG and an SR back."""
    if context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: {"spool": spool}}
        return
    from neuroserve.gateway import peers
    from neuroserve.gateway.analyst import Analyst
    from neuroserve.gateway.receiver import Receiver
    from neuroserve.gateway.sender import Sender
    from neuroserve.gateway.service import Ports, serve
    from neuroserve.gateway.spool import Policy, Spool
    from neuroserve.gateway.web import Web
    from neuroserve.gateway.worker import Store, Worker

    if not to:
        raise NeuroserveError("Say where results go, as in --to ORTHANC@127.0.0.1:4242.")
    if not (allow or is_loopback(host) or (dicom_cert and dicom_ca)):
        raise NeuroserveError("Beyond loopback, name each caller, as in --allow PACS@10.0.0.5.")
    if dicom_key and not dicom_cert:
        raise NeuroserveError("A key needs its certificate: give --dicom-cert too.")
    title, callers = peers.ae_title(ae_title), [peers.Caller.parse(one) for one in allow or ()]
    certificates = peers.Certificates(dicom_cert, dicom_key, dicom_ca)
    ports = Ports(host, port, metrics_port, certificates.for_listening())
    if "://" in to:
        if to_tls and not to.startswith("https:"):
            raise NeuroserveError("For TLS with DICOMweb, write the URL with https.")
        store: Store = Web(to, certificates, dicomweb_auth_file).store
        dicomweb = dicomweb or to
    else:
        tls = certificates.for_calling() if to_tls else None
        store = Sender(title, peers.Node.parse(to), tls).store
    pull = Web(dicomweb, certificates, dicomweb_auth_file).instances if dicomweb else None
    policy = Policy(
        int(spool_gb * 1e9), quiet_seconds, 3600 * keep_hours, 3600 * keep_set_aside_hours
    )
    with _layout(spool) as layout, layout.claimed():
        studies = Spool(layout, policy)
        analyst = Analyst(
            lambda: Client(server, timeout=timeout), model, thorough, is_private=not server
        )
        with closing(analyst):
            worker = Worker(studies, analyst, store, pull, attempts)
            serve(studies, Receiver(studies, title, callers), worker, ports)


@app.command()
def status(spool: SpoolFolder = _SPOOL, json: options.Json = False) -> None:
    """List the studies in the spool, and why any is held up or set aside."""
    from neuroserve.gateway.layout import Phase, key_of

    with _layout(spool) as layout:
        layout.check()
        records = [
            {
                "id": key_of(state.study_uid)[:8],
                "study_uid": state.study_uid,
                "state": state.phase,
                "instances": len(layout.instances(state.study_uid)),
                "reason": state.reason if state.phase is Phase.SET_ASIDE else state.last_failure,
                "report_uid": state.report and state.report.sop_instance_uid,
            }
            for state in sorted(layout.states(), key=lambda state: state.ended_at)
            if state.phase is not Phase.EXPIRED
        ]
    if json:
        for record in records:
            print(jsonlib.dumps(record))
    else:
        rows = [[str(value or "") for value in record.values()][:5] for record in records]
        print_table(("In the log", "Study UID", "State", "Instances", "Reason"), rows)


@app.command()
def retry(
    study_uids: Annotated[list[str] | None, Argument(metavar="[STUDY_UID]...")] = None,
    spool: SpoolFolder = _SPOOL,
) -> None:
    """Analyze and deliver these studies again, or all that are set aside."""
    from neuroserve.gateway.layout import Phase, Request

    with _layout(spool) as layout:
        layout.check()
        phases = {state.study_uid: state.phase for state in layout.states()}
        wanted = study_uids or [uid for uid in phases if phases[uid] is Phase.SET_ASIDE]
        for uid in wanted:
            if phases.get(uid, Phase.EXPIRED) is Phase.EXPIRED:
                raise NeuroserveError(f"The spool holds no study {uid!r}. Send or pull it again.")
        for uid in wanted:
            layout.ask(
                Request(study_uid=uid, pull=not layout.instances(uid), as_it_is=bool(study_uids))
            )
    print(f"Studies queued: {len(wanted)}")


@app.command()
def pull(study_uids: Uids, spool: SpoolFolder = _SPOOL) -> None:
    """Have the gateway fetch these studies over DICOMweb, and analyze them."""
    from neuroserve.gateway.layout import Request, is_uid

    for uid in study_uids:
        if not is_uid(uid):
            raise NeuroserveError(f"{uid!r} is no Study Instance UID.")
    with _layout(spool) as layout:
        layout.check()
        for uid in study_uids:
            layout.ask(Request(study_uid=uid, pull=True))
    print(f"Studies queued: {len(study_uids)}")


@contextmanager
def _layout(spool: Path) -> Iterator["Layout"]:
    from neuroserve.gateway.layout import Layout

    try:
        yield Layout(spool.expanduser())
    except OSError as error:
        raise NeuroserveError(f"The spool {spool} cannot be used: {error.strerror}.") from None
