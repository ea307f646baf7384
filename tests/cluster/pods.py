"""The real image in real pods. `make test-cluster` runs this; `make test` does not."""

import base64
import json
import os
from pathlib import Path

import pytest
import yaml
from pynetdicom import AE

from benchmarks.mutations.originals import originals
from neuroserve import Connection
from neuroserve.connection import Link
from tests.chart.kubernetes import output
from tests.cluster.node import NODE_IP, running_node
from tests.dicom.scanner import head
from tests.gateway.parts import running_pacs
from tests.support import BIN, eventually

VALUES = {
    "image": {"repository": "localhost/neuroserve", "tag": "test", "pullPolicy": "Never"},
    "resources": {"requests": {"cpu": "100m"}},  # so that three pods fit on a small machine
}
WAIT = "--wait", "--timeout=10m"
SERVERS = "--selector=app.kubernetes.io/component=server"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    images = sorted(Path(os.environ["IMAGES"]).resolve().glob("*.image"))
    with running_node(tmp_path_factory.mktemp("node"), images) as started:
        started.enter_restricted_namespace("clinic")
        started.deploy(VALUES, *WAIT)
        ready = "--for=jsonpath={.status.availableReplicas}=2"  # the autoscaler's least
        started.kubectl("wait", "deployment/neuroserve", ready, "--timeout=10m")
        yield started


def pod_addresses(cluster, selector):
    return {pod["status"]["podIP"] for pod in cluster.get("pods", selector)["items"]}


def test_helm_test_passes(cluster):
    assert "Classify" in cluster.helm("test", "neuroserve", "--logs")


def test_the_notes_print_a_working_call(cluster, tmp_path):
    notes = cluster.helm("get", "notes", "neuroserve").splitlines()
    script = ["trap 'kill $(jobs -p)' EXIT", *(line for line in notes if line.startswith("  "))]
    variables = cluster.variables | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    assert "Classify" in output(["bash", "-e"], "\n".join(script), env=variables, cwd=tmp_path)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import torch", "No module named 'torch'"),
        ("import os; os.setuid(0)", "PermissionError"),
        ("open('/tmp/scan', 'w')", "Read-only file system"),
    ],
)
def test_a_pod_has_no_torch_no_root_and_nowhere_to_write(cluster, code, cause):
    with pytest.raises(AssertionError, match=cause):
        cluster.kubectl("exec", "deployment/neuroserve", "--", "python", "-c", code)


def test_the_image_serves_every_format(cluster, tmp_path):
    for secret, key in (("neuroserve-tls", "ca.crt"), ("neuroserve-token", "tokens")):
        (tmp_path / key).write_bytes(base64.b64decode(cluster.get("secret", secret)["data"][key]))
    connection = Connection(
        ",".join(f"{address}:50051" for address in pod_addresses(cluster, SERVERS)),
        ca=tmp_path / "ca.crt",
        token_file=tmp_path / "tokens",
        server_name="neuroserve",
    )
    stub = Link(connection, Connection.channel).stub
    for name, rpc, request in originals():
        assert getattr(stub, rpc)(request, timeout=120).ByteSize(), name


def test_a_rolling_upgrade_under_load_loses_no_call(cluster):
    """The load never retries, and finds the pods through DNS alone."""
    pod = yaml.safe_load(cluster.helm("get", "hooks", "neuroserve"))
    pod["metadata"] = {"name": "load"}
    load = "neuroserve load --rpc=Classify=80 --rpc=SegmentVolume --rate=4 --warm-up=0 --json"
    pod["spec"]["containers"][0]["command"] = [*load.split(), "--duration=1800"]
    cluster.create(pod)
    cluster.kubectl("wait", "pod/load", "--for=condition=Ready", "--timeout=2m")
    eventually(lambda: "succeeded" in cluster.kubectl("logs", "load"), 180)
    old = pod_addresses(cluster, SERVERS)
    cluster.deploy(VALUES | {"podAnnotations": {"release": "next"}}, *WAIT)
    eventually(lambda: not old & pod_addresses(cluster, SERVERS), 300)
    with pytest.raises(AssertionError, match="timed out"):  # it goes on, with the new pods alone
        cluster.kubectl("wait", "pod/load", "--for=condition=Ready=false", "--timeout=10s")
    cluster.kubectl("exec", "load", "--", "sh", "-c", "kill -INT 1")
    log = cluster.kubectl("logs", "load", "--follow").splitlines()
    (run,) = json.loads(next(line for line in log if line.startswith("{")))["runs"]
    print({rpc: figures["succeeded"] for rpc, figures in run["rpcs"].items()}, run["seconds"])
    assert run["error_texts"] == {}
    assert run["rpcs"]["SegmentVolume"]["succeeded"] >= 2
    assert run["total"]["succeeded"] >= 200


def test_the_gateway_answers_a_study(cluster, study, tmp_path):
    node = {"key": "kubernetes.io/hostname", "operator": "Exists"}
    volume = {
        "capacity": {"storage": "20Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": str(tmp_path)},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [node]}]}},
    }
    disk = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}}
    cluster.create(disk | {"spec": volume})
    instances = head(study, "t1c", title="t1c")[39:58:3]
    with running_pacs(host=NODE_IP) as pacs:
        gateway = {"enabled": True, "to": pacs.address, "allow": [f"PACS@{NODE_IP}"]}
        cluster.deploy(VALUES | {"gateway": gateway}, *WAIT)
        (address,) = pod_addresses(cluster, "--selector=app.kubernetes.io/component=gateway")
        sender = AE("PACS")
        sender.add_requested_context(instances[0].SOPClassUID)
        association = sender.associate(address, 11112, ae_title="NEUROSERVE")
        assert {association.send_c_store(instance).Status for instance in instances} == {0}
        association.release()
        eventually(lambda: pacs.modalities == ["SEG", "SR"], 180)
    status = "exec", "deployment/neuroserve-gateway", "--", "neuroserve", "gateway", "status"
    eventually(lambda: "done" in cluster.kubectl(*status), 60)
