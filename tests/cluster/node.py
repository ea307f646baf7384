"""A cluster of one node, with DNS, inside the namespaces that run.sh makes."""

import json
import socket
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.chart.kubernetes import control_plane, daemon, output
from tests.support import eventually, need_program

NODE_IP = "10.244.0.1"
_SOCKET = Path("/run/containerd/containerd.sock")
_CONTAINERD = """
version = 2
root = "{folder}/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/base:test"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{folder}/cni" }}
"""
_NETWORK = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "type": "bridge",
    "bridge": "pods",
    "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"},
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{_SOCKET}",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "protectKernelDefaults": True,
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "makeIPTablesUtilChains": False,
    "oomScoreAdj": 0,
    "maxOpenFiles": 20000,
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "1Mi"},
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    "resolvConf": "",
    "clusterDNS": [NODE_IP],
    "clusterDomain": "cluster.local",
}
# Answers are as stale as the chart's minReadySeconds allows.
_COREFILE = """
. {{
    bind {address}
    kubernetes cluster.local {{
        kubeconfig {kubeconfig} test
        ttl 30
    }}
    cache 30
}}
"""


@contextmanager
def running_node(folder, images):
    assert "pods" in dict(socket.if_nameindex()).values(), "run `make test-cluster`"
    (folder / "cni").mkdir()
    (folder / "cni/pods.conf").write_text(json.dumps(_NETWORK))
    (folder / "containerd.toml").write_text(_CONTAINERD.format(folder=folder))
    (folder / "kubelet.json").write_text(json.dumps(_KUBELET))
    with control_plane(folder) as cluster, ExitStack() as daemons:
        access = f"--kubeconfig={cluster.kubeconfig}"
        alone = access, "--leader-elect=false", "--secure-port=0"
        corefile = _COREFILE.format(address=NODE_IP, kubeconfig=cluster.kubeconfig)
        (folder / "Corefile").write_text(corefile)
        daemons.enter_context(daemon(folder, "containerd", "--config=containerd.toml"))
        eventually(_SOCKET.exists)
        for image in images:
            output([need_program("ctr"), "--namespace=k8s.io", "images", "import", image])
        node = "--config=kubelet.json", f"--node-ip={NODE_IP}", "--hostname-override=node"
        for command in (
            ("kube-controller-manager", *alone),
            ("kube-scheduler", *alone),
            ("kubelet", access, *node),
            ("coredns",),
        ):
            daemons.enter_context(daemon(folder, *command))
        for state in ("create", "condition=Ready"):
            cluster.kubectl("wait", "node/node", f"--for={state}", "--timeout=180s")
        try:
            yield cluster
        finally:  # else their control groups would stay on the machine
            cluster.kubectl("delete", "deployments,pods", "--all", "--all-namespaces")
