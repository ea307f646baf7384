"""Who may call, and what they can do to the spool."""

import socket
import ssl
import struct

import pytest
import trustme
from pydicom import uid

from tests.gateway.parts import Gateway, running_pacs
from tests.support import run, running_server


def test_only_listed_callers_get_an_echo(gateway):
    with gateway("--allow=PACS", "--allow=NEAR@127.0.0.0/8", "--allow=FAR@127.0.0.9") as running:
        for calling in ("PACS", "NEAR"):
            association = running.associate(calling=calling)
            assert association.send_c_echo().Status == 0
            association.release()
        for titles in ({"calling": "FAR"}, {"calling": "OTHER"}, {"called": "OTHER"}):
            assert running.associate(**titles).is_rejected


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_the_spool_is_private_and_bad_input_leaves_no_trace(gateway, slab, tmp_path):
    good, deflated, private, *bad = slab("t1c")[:6]
    deflated.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    private.SOPClassUID = "1.3.12.2.1107.5.9.1"
    bad[0].StudyInstanceUID = bad[1].SeriesInstanceUID = "../../outside"
    del bad[2].StudyInstanceUID
    with gateway("--quiet-seconds=600") as running:
        with socket.create_connection(("127.0.0.1", running.port), 10) as oversized:
            oversized.sendall(struct.pack(">BBL", 1, 0, 2**32 - 1))
            assert oversized.recv(99) == b""
        assert running.send([good, deflated, private, *bad]) == [0] * 3 + [0xC000] * 3
        assert running.instances() == 3
        second = run(*running.command)
        assert (second.returncode, "Another gateway" in second.stderr) == (1, True)
    assert [path.name for path in tmp_path.iterdir()] == ["spool"]
    for path in (running.spool, *running.spool.glob("studies/**/*")):
        assert path.stat().st_mode & 0o077 == 0
        assert "2.25" not in path.name
    (running.spool / "format").write_text("2")
    assert "later release" in run(*running.command).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "Say where results go"),
        (("--to", "127.0.0.1:4242"), "AE@HOST:PORT"),
        (("--to", "A@127.0.0.1:1", "--host", "gateway.invalid"), "name each caller"),
        (("--to", "A@127.0.0.1:1"), "is no spool"),
        (("pull", "1.2/../3"), "no Study Instance UID"),
    ],
)
def test_a_wrong_set_up_is_refused_with_the_cure(tmp_path, arguments, cause):
    (tmp_path / "thesis.txt").touch()
    done = run("neuroserve", "gateway", *arguments, "--spool", tmp_path)
    assert (done.returncode, cause in done.stderr) == (1, True), done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_tls_holds_on_all_three_connections(slab, tmp_path):
    authority, ca, cert = trustme.CA(), tmp_path / "ca.pem", tmp_path / "cert.pem"
    issued = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(ca)
    issued.private_key_and_cert_chain_pem.write_to_path(cert)
    (token := tmp_path / "token").write_text("a-token-that-is-long-enough-for-the-server")
    listening, calling, nameless = map(
        ssl.SSLContext, (ssl.PROTOCOL_TLS_SERVER, *[ssl.PROTOCOL_TLS_CLIENT] * 2)
    )
    for context in (listening, calling, nameless):
        context.load_verify_locations(ca)
        context.verify_mode = ssl.CERT_REQUIRED
    for context in (listening, calling):
        context.load_cert_chain(cert)
    with (
        running_server("--tls-cert", cert, "--tls-key", cert, "--tokens", token) as server,
        running_pacs(tls=listening) as pacs,
        Gateway(
            tmp_path / "spool",
            *("--to", pacs.address, "--to-tls", "--dicom-cert", cert, "--dicom-ca", ca),
            *("--server", server.address, "--ca", ca, "--token-file", token),
        ) as running,
        socket.create_connection(("127.0.0.1", running.port)),  # stalls, and holds nobody up
    ):
        assert not running.associate().is_established
        assert not running.associate(tls_args=(nameless, "127.0.0.1")).is_established
        assert set(running.send(slab("t1c"), tls_args=(calling, "127.0.0.1"))) == {0}
        running.reaches("done")
    assert pacs.modalities == ["SEG", "SR"]
