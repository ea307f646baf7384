"""The metrics, the alert rules and the dashboard, with Prometheus' own programs."""

import json
import math
import re
from contextlib import suppress
from functools import partial
from string import Template
from urllib.parse import urlsplit

import pytest
import requests

from neuroserve import CallError
from tests.chart.kubernetes import daemon, free_port, output, rendered
from tests.gateway.parts import Gateway
from tests.support import eventually, need_program

RELEASE = {"namespace": "clinic", "job": "mri"}
LABELS = 'namespace="clinic", job="mri"'


@pytest.fixture(scope="module")
def objects():
    gateway = {"enabled": True, "to": "PACS@pacs:104", "allow": ["PACS"]}
    values = {"monitoring": {"rules": True, "dashboard": True}, "gateway": gateway}
    return {found["kind"]: found for found in rendered(values)}


def test_promtool_accepts_the_metrics(server, client, picture):
    client.classify(picture)
    assert output([need_program("promtool"), "check", "metrics"], server.get("metrics")[1]) == ""


def test_each_alert_fires_on_its_fault_and_none_on_a_healthy_release(objects, tmp_path):
    def calls(status):
        return f'calls_total{{{LABELS}, status="{status}"}}'

    def queue(bound):
        labels = f'{LABELS}, rpc="Classify", stage="queue", le="{bound}"'
        return f"stage_duration_seconds_bucket{{{labels}}}"

    flat, rising, gone = "1+0x30", "0+600x30", "1 stale"
    healthy = {calls("OK"): rising, queue(0.1): rising, queue(5): rising, queue("+Inf"): rising}
    faults = {
        "Down": (f"model_info{{{LABELS}}}", gone),
        "Failing": (calls("INTERNAL"), rising),
        "Overloaded": (calls("UNAVAILABLE"), "0+60x30"),
        "Queueing": (queue(0.1), "0+300x30"),
        "RefusingTokens": (calls("UNAUTHENTICATED"), rising),
        "GatewayDown": (f"gateway_spool_bytes{{{LABELS}}}", gone),
        "GatewayFull": (f'gateway_instances_total{{{LABELS}, outcome="no_room"}}', rising),
        "GatewayStuck": (f'gateway_failures_total{{{LABELS}, step="deliver"}}', rising),
    }
    healthy = {series: flat for series, _ in faults.values()} | healthy

    def case(series, alerts):
        firing = [{"labels": f'{{alertname="Neuroserve{name}"}}', "value": 1} for name in alerts]
        query = 'sum by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "interval": "1m",
            "input_series": [{"series": f"neuroserve_{s}", "values": v} for s, v in series.items()],
            "promql_expr_test": [{"expr": query, "eval_time": "25m", "exp_samples": firing}],
        }

    rules = objects["PrometheusRule"]["spec"]
    assert sum(len(group["rules"]) for group in rules["groups"]) == len(faults)
    cases = [case(healthy, [])] + [case(healthy | dict([f]), [name]) for name, f in faults.items()]
    (tmp_path / "rules.json").write_text(json.dumps(rules))
    (tmp_path / "test.json").write_text(json.dumps({"rule_files": ["rules.json"], "tests": cases}))
    output([need_program("promtool"), "test", "rules", "test.json"], cwd=tmp_path)


def test_every_query_finds_data_in_a_prometheus_that_scrapes_the_server(
    objects, server, client, picture, tmp_path
):
    def query(expression):
        with suppress(requests.ConnectionError):
            answer = requests.get(
                f"http://{address}/api/v1/query", {"query": expression}, timeout=30
            )
            assert answer.status_code in (200, 503), answer.text  # 503 while it starts
            samples = answer.json()["data"]["result"] if answer.ok else []
            return [sample for sample in samples if not math.isnan(float(sample["value"][1]))]

    def finds_data(expression):
        client.classify(picture)
        with suppress(CallError):
            client.classify(b"")
        return query(expression)

    dashboard = json.loads(objects["ConfigMap"]["data"]["neuroserve.json"])
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for variable in dashboard["templating"]["list"][1:]:
        selector, label = variable["query"].removeprefix("label_values(")[:-1].rsplit(", ", 1)
        queries.append(f'count by ({label}) ({selector}) and on ({label}) up{{{label}!=""}}')
    for group in objects["PrometheusRule"]["spec"]["groups"]:
        for rule in group["rules"]:
            queries += re.findall(r"neuroserve_\w+\{.*?}", rule["expr"])
    address = f"127.0.0.1:{free_port()}"
    with Gateway(tmp_path / "spool", "--server", server.address, "--to=A@127.0.0.1:1") as gateway:
        targets = [
            urlsplit(url).netloc for url in (server.metrics_url, gateway.running.metrics_url)
        ]
        job = {"job_name": "mri", "static_configs": [{"targets": targets, "labels": RELEASE}]}
        config = {"global": {"scrape_interval": "200ms"}, "scrape_configs": [job]}
        (tmp_path / "prometheus.yml").write_text(json.dumps(config))
        options = "--config.file=prometheus.yml", "--storage.tsdb.path=data"
        with daemon(tmp_path, "prometheus", *options, f"--web.listen-address={address}"):
            for text in queries:
                expression = Template(text).substitute(RELEASE, __rate_interval="1m")
                eventually(partial(finds_data, expression))
