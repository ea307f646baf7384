import asyncio
import json
import os
from contextlib import ExitStack

import grpc
import pytest
import trustme
from grpc_health.v1 import health_pb2, health_pb2_grpc

from neuroserve import AsyncClient, CallError, Client, Connection, NeuroserveError
from neuroserve_server import errors
from neuroserve_server.rpc.security import Security
from neuroserve_server.settings import Settings
from tests.support import eventually, run, running_server

Code = grpc.StatusCode
OLD, NEW = "old-0123456789abcdef", "new-0123456789abcdef"


def issue(folder):
    """A new authority, with a server's and a client's certificate."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    leaf = authority.issue_cert("127.0.0.1", "neuroserve.example")
    leaf.cert_chain_pems[0].write_to_path(folder / "server.pem")
    leaf.private_key_pem.write_to_path(folder / "server.key")
    client = authority.issue_cert("client.example")
    client.private_key_and_cert_chain_pem.write_to_path(folder / "client.pem")
    return folder


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = issue(tmp_path_factory.mktemp("secrets"))
    (folder / "tokens").write_text(f"\ufeff{OLD}\r\n")
    return folder


@pytest.fixture(scope="module")
def secured(files):
    with running_server(
        *("--tls-cert", files / "server.pem", "--tls-key", files / "server.key"),
        *("--client-ca", files / "ca.pem", "--tokens", files / "tokens"),
    ) as server:
        yield server


@pytest.fixture
def connect(secured, files):
    def connection(**changes):
        given = {"ca": files / "ca.pem", "cert": files / "client.pem", "token": OLD}
        return Connection(secured.address, **given | changes)

    return connection


def status(connection):
    with Client(connection, timeout=0.5) as client:
        try:
            client.models()
        except CallError as error:
            return error.code
    return Code.OK


def test_both_clients_and_the_command_get_in_with_their_credentials(connect, files, picture):
    async def classify():
        async with AsyncClient(connect(server_name="neuroserve.example")) as client:
            return await client.classify(picture, stream=True)

    with Client(connect()) as client:
        assert client.classify(picture).classification == asyncio.run(classify()).classification
    flags = ["--server", connect().address, "--ca", files / "ca.pem", "--json"]
    variables = {"NEUROSERVE_CERT": str(files / "client.pem"), "NEUROSERVE_TOKEN": OLD}
    result = run("neuroserve", "models", *flags, env=os.environ | variables)
    assert json.loads(result.stdout.splitlines()[0])["name"] == "brain-tumor"


def test_a_caller_without_each_credential_is_refused(connect, tmp_path):
    stranger = issue(tmp_path)
    for token in (None, NEW, OLD[:-1]):
        assert status(connect(token=token)) == Code.UNAUTHENTICATED
    for changes in (
        {"cert": None},
        {"cert": stranger / "client.pem"},
        {"ca": stranger / "ca.pem"},
        {"server_name": "other.example"},
        {"ca": None, "cert": None, "tls": False},
    ):
        assert status(connect(**changes)) == Code.UNAVAILABLE


def test_health_needs_no_token(connect):
    with connect().channel() as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert answer.status == health_pb2.HealthCheckResponse.SERVING


def test_tokens_rotate_without_a_restart(connect, files):
    with Client(connect(token_file=files / "tokens")) as following:
        (files / "tokens").write_text(f"{NEW}\n{OLD}\n")
        eventually(lambda: status(connect(token=NEW)) == Code.OK)
        assert status(connect(token=OLD)) == Code.OK
        (files / "tokens").write_text(NEW)
        eventually(lambda: status(connect(token=OLD)) == Code.UNAUTHENTICATED)
        assert following.models()
    (files / "tokens").write_text(OLD)
    eventually(lambda: status(connect(token=OLD)) == Code.OK)


def test_renewed_certificates_are_taken_and_a_faulty_renewal_is_not(secured, connect, files):
    with Client(connect()) as running:
        (files / "server.key").write_text("half written")
        eventually(lambda: status(connect()) == Code.OK and "not taken" in "".join(secured.log))
        assert status(connect()) == Code.OK
        old_authority = (files / "ca.pem").rename(files / "old-ca.pem")
        issue(files)
        eventually(lambda: status(connect()) == Code.OK)
        assert status(connect(ca=old_authority)) == Code.UNAVAILABLE
        assert running.models()


@pytest.mark.parametrize(
    ("given", "starts"),
    [
        ("", False),
        ("tokens", False),
        ("tls_cert tls_key", False),
        ("tls_cert tls_key tokens", True),
        ("tls_cert tls_key client_ca", True),
        ("behind_mesh", True),
    ],
)
@pytest.mark.parametrize("host", ["0.0.0.0", "::", "neuroserve.example"])
def test_beyond_loopback_takes_both_encryption_and_authentication(files, host, given, starts):
    names = {"tls_cert": "server.pem", "tls_key": "server.key", "client_ca": "ca.pem"}
    values = {n: n == "behind_mesh" or files / names.get(n, n) for n in given.split()}
    with ExitStack() as expecting:
        if not starts:
            expecting.enter_context(pytest.raises(errors.NeuroserveError, match="--behind-mesh"))
        Security(Settings(host=host, **values))


@pytest.mark.parametrize("content", ["", "short", f"{OLD} # the PACS"])
def test_a_weak_or_garbled_token_stops_the_start(tmp_path, content):
    (tmp_path / "tokens").write_text(content)
    with pytest.raises(errors.NeuroserveError, match="one token a line"):
        Security(Settings(tokens=tmp_path / "tokens"))


def test_the_client_encrypts_beyond_loopback_unless_told_not_to():
    for address in ("localhost:1", "127.0.0.2:1", "[::1]:1", "localhost:1,127.0.0.1:2", "unix:s"):
        assert not Connection(address).uses_tls
    for address in ("neuroserve.example:1", "localhost:1,192.0.2.1:1"):
        assert Connection(address).uses_tls
        assert not Connection(address, tls=False).uses_tls


def test_a_wrong_address_or_file_is_named(files):
    with pytest.raises(NeuroserveError, match="HOST:PORT"):
        Client("http://localhost:1")
    with pytest.raises(NeuroserveError, match="absent cannot be read"):
        Client(Connection("localhost:1", ca=files / "absent"))
    with pytest.raises(NeuroserveError, match="holds no private key"):
        Client(Connection("localhost:1", cert=files / "server.pem"))
