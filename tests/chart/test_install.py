"""The chart against the schemas and a real API server. tests/cluster runs its pods."""

import base64
import json

import pytest
import yaml

from neuroserve import Client, Connection
from tests.chart.kubernetes import CHART, control_plane, output, rendered
from tests.support import BIN, ROOT, need_module, need_program, running_server

EVERYTHING = {
    "gateway": {"enabled": True, "to": "PACS@pacs:104", "allow": ["PACS"], "secret": "pacs"},
    "monitoring": {"serviceMonitor": True, "rules": True, "dashboard": True, "labels": {"a": "b"}},
    "tls": {"certManagerIssuer": {"name": "hospital"}, "extraNames": ["mri.example", "192.0.2.7"]},
    "auth": {"clientCertificates": {"caSecret": "callers", "clientSecret": "own"}},
    "modelsVolume": {"persistentVolumeClaim": {"claimName": "bundles"}},
    "tracing": {"endpoint": "http://collector:4317"},
    "networkPolicy": {"callers": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]},
    "autoscaling": {"enabled": False},
    "extraArgs": ["--limits.max-files=20000"],
    "extraEnv": [{"name": "OTEL_SERVICE_NAME", "value": "mri"}],
    "nodeSelector": {"pool": "mri"},
    "podLabels": {"team": "radiology"},
    "image": {"pullSecrets": [{"name": "registry"}]},
}
OWN_SECRETS = {"tls": {"existingSecret": "own"}, "auth": {"token": {"existingSecret": "own"}}}
VARIANTS = {
    "defaults": {},
    "everything": EVERYTHING,
    "own-secrets": OWN_SECRETS,
    "mesh": {"behindMesh": True, "userId": None, "resources": {"limits": None}},
}
CUSTOM_KINDS = {
    "Certificate": "cert-manager.io",
    "ServiceMonitor": "monitoring.coreos.com",
    "PrometheusRule": "monitoring.coreos.com",
}


def definition(kind, group):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("cluster")) as started:
        for kind, group in CUSTOM_KINDS.items():
            started.create(definition(kind, group))
        yield started


def secrets(cluster):
    items = cluster.get("secrets", "--selector=app.kubernetes.io/name=neuroserve")["items"]
    return {
        f"{item['metadata']['name']}/{key}": base64.b64decode(value)
        for item in items
        for key, value in item["data"].items()
    }


def test_the_chart_passes_lint_and_kubernetes_schemas(tmp_path):
    need_module("kubernetes_validate")
    for values in VARIANTS.values():
        output([need_program("helm"), "lint", "--strict", CHART, "--values=-"], json.dumps(values))
    objects = [o for o in rendered({}) + rendered(EVERYTHING) if o["kind"] not in CUSTOM_KINDS]
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(objects))
    report = output([BIN / "kubernetes-validate", "--strict", tmp_path / "all.yaml"])
    assert report.count(" passed for ") == len(objects)


def test_the_chart_deploys_this_release():
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    assert f'\nversion = "{version}"\n' in (ROOT / "pyproject.toml").read_text()


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"replicaCount": 3}, "replicaCount"),
        ({"auth": {"token": {"enabled": False}}}, "must be authenticated"),
        ({"gateway": {"enabled": True, "to": "PACS@pacs:104"}}, "allow"),
        ({"tls": {"existingSecret": "a", "certManagerIssuer": {"name": "b"}}}, "not both"),
    ],
)
def test_a_misspelt_or_unsafe_value_is_refused(values, cause):
    with pytest.raises(AssertionError, match=cause):
        rendered(values)


@pytest.mark.parametrize("values", [EVERYTHING | {"auth": OWN_SECRETS["auth"]}, OWN_SECRETS])
def test_with_secrets_from_elsewhere_each_rendering_is_the_same_as_argo_cd_needs(values):
    assert rendered(values) == rendered(values)


@pytest.mark.parametrize("variant", VARIANTS)
def test_it_installs_and_its_pods_pass_the_restricted_profile(cluster, variant):
    cluster.enter_restricted_namespace(variant)
    cluster.deploy(VARIANTS[variant])
    pods = [yaml.safe_load(cluster.helm("get", "hooks", "neuroserve"))]
    for deployment in cluster.get("deployments")["items"]:
        spec = deployment["spec"]["template"]["spec"]
        pods.append({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec})
    assert len(pods) == (3 if variant == "everything" else 2)
    for pod in pods:
        cluster.create(pod, "--dry-run=server")
    del pods[-1]["spec"]["securityContext"]
    with pytest.raises(AssertionError, match="violates PodSecurity"):
        cluster.create(pods[-1], "--dry-run=server")


def test_generated_credentials_work_and_outlast_upgrades(cluster, tmp_path):
    cluster.enter_restricted_namespace("upgrades")
    cluster.deploy({})
    first = secrets(cluster)
    cluster.deploy({"image": {"tag": "next"}})
    assert secrets(cluster) == first
    cluster.deploy({"tls": {"extraNames": ["mri.example"]}})
    last = secrets(cluster)
    changed = {name for name in first if first[name] != last[name]}
    assert changed == {"neuroserve-tls/tls.crt", "neuroserve-tls/tls.key"}
    files = {name: tmp_path / name.replace("/", "-") for name in last}
    for name, file in files.items():
        file.write_bytes(last[name])
    tokens, ca = files["neuroserve-token/tokens"], files["neuroserve-tls/ca.crt"]
    tls = (
        "--tls-cert",
        files["neuroserve-tls/tls.crt"],
        "--tls-key",
        files["neuroserve-tls/tls.key"],
    )
    with running_server(*tls, "--tokens", tokens) as server:
        for name in ("localhost", "neuroserve-headless.upgrades.svc", "mri.example"):
            with Client(
                Connection(server.address, ca=ca, token_file=tokens, server_name=name)
            ) as c:
                assert c.models()


def test_the_spool_survives_uninstall_and_is_taken_up_again(cluster):
    cluster.enter_restricted_namespace("spool")
    values = {"gateway": EVERYTHING["gateway"]}
    cluster.deploy(values)
    claim = cluster.get("pvc", "neuroserve-spool")["metadata"]
    cluster.helm("uninstall", "neuroserve")
    assert cluster.get("deployments")["items"] == []
    cluster.deploy(values)
    kept = cluster.get("pvc", "neuroserve-spool")["metadata"]
    assert (kept["uid"], kept.get("deletionTimestamp")) == (claim["uid"], None)
