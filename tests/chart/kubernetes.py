"""A real etcd and API server on loopback, and Helm and kubectl pointed at them."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager

import trustme
import yaml

from tests.support import ROOT, eventually, need_program

CHART = ROOT / "helm/neuroserve"
_TOKEN = "the-tests-own-administrator"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def daemon(folder, program, *arguments):
    command = [need_program(program), *map(str, arguments)]
    with (
        (folder / f"{program}.log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, cwd=folder) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def output(command, text=None, **options):
    done = subprocess.run(
        list(map(str, command)), input=text, capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def rendered(values):
    """The chart's objects, without any cluster."""
    command = [need_program("helm"), "template", "mri", CHART, "--namespace=clinic", "--values=-"]
    return list(filter(None, yaml.safe_load_all(output(command, json.dumps(values)))))


class Cluster:
    def __init__(self, folder):
        self.kubeconfig = folder / "kubeconfig"
        homes = {f"HELM_{kind}_HOME": str(folder / "helm") for kind in ("CACHE", "CONFIG", "DATA")}
        self.variables = os.environ | homes | {"KUBECONFIG": str(self.kubeconfig)}
        self.variables["KUBECACHEDIR"] = str(folder / "cache")

    def kubectl(self, *arguments, text=None):
        return output([need_program("kubectl"), *arguments], text, env=self.variables)

    def helm(self, *arguments, text=None):
        return output([need_program("helm"), *arguments], text, env=self.variables)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", "--output=json", *arguments))

    def create(self, manifest, *arguments):
        self.kubectl("create", "--filename=-", *arguments, text=json.dumps(manifest))

    def deploy(self, values, *arguments):
        """Installs or upgrades the release `neuroserve`, and returns its notes."""
        command = "upgrade", "--install", "neuroserve", CHART, "--values=-"
        return self.helm(*command, *arguments, text=json.dumps(values))

    def enter_restricted_namespace(self, name):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        metadata = {"name": name, "labels": labels}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        self.kubectl("config", "set-context", "--current", f"--namespace={name}")

    def is_ready(self):
        command = [need_program("kubectl"), "get", "--raw=/readyz"]
        return not subprocess.run(
            command, env=self.variables, capture_output=True, check=False
        ).returncode


@contextmanager
def control_plane(folder):
    cluster, authority = Cluster(folder), trustme.CA()
    store, peer, port = f"http://127.0.0.1:{free_port()}", free_port(), free_port()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    leaf = authority.issue_cert("127.0.0.1")
    leaf.cert_chain_pems[0].write_to_path(folder / "api.pem")
    leaf.private_key_pem.write_to_path(folder / "api.key")
    (folder / "tokens.csv").write_text(f"{_TOKEN},admin,admin,system:masters\n")
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "ca.pem"}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": _TOKEN}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    cluster.kubeconfig.touch(0o600)
    cluster.kubeconfig.write_text(json.dumps(config))
    etcd = f"""etcd --unsafe-no-fsync --listen-client-urls={store} --advertise-client-urls={store}
        --listen-peer-urls=http://127.0.0.1:{peer}"""
    api = f"""kube-apiserver --etcd-servers={store} --bind-address=127.0.0.1 --secure-port={port}
        --advertise-address=127.0.0.1 --endpoint-reconciler-type=none
        --tls-cert-file=api.pem --tls-private-key-file=api.key --token-auth-file=tokens.csv
        --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/24
        --service-account-issuer=https://kubernetes.default.svc
        --service-account-key-file=api.key --service-account-signing-key-file=api.key
        --kubelet-preferred-address-types=InternalIP"""
    with daemon(folder, *etcd.split()), daemon(folder, *api.split()):
        eventually(cluster.is_ready, 120)
        yield cluster
