"""What Prometheus's own promtool makes of the metrics, the alert rules and the dashboard."""

import json
import re

from harness import REPO
from scenes import AWKWARD_NAME, fetch, large_job_waits

ALERTS = REPO / "deploy/monitoring/alerts.yml"
DASHBOARD = REPO / "deploy/monitoring/grafana.json"


def test_the_metrics_pass_and_have_all_that_rules_and_dashboard_name(up, tmp_path):
    cluster = large_job_waits(up, tmp_path).cluster
    cluster.creel("run", f"--name={AWKWARD_NAME}", "--memory=64m", "--", "true")
    metrics = fetch(cluster, "/metrics")[1]
    cluster.run("promtool", "check", "metrics", input=metrics)
    assert "img" not in metrics

    named = set(re.findall(r"creel_\w+", ALERTS.read_text() + DASHBOARD.read_text()))
    assert named <= set(re.findall(r"^creel_\w+", metrics, re.MULTILINE))


def test_the_alert_rules_pass_and_fire(shell):
    shell.run("promtool", "check", "rules", "--lint-fatal", ALERTS)
    shell.run("promtool", "test", "rules", REPO / "tests/monitoring/alerts_test.yml")


def test_the_dashboards_queries_are_valid(shell, tmp_path):
    panels = json.loads(DASHBOARD.read_text().replace("$__rate_interval", "1m"))["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = [{"record": f"query{number}", "expr": it} for number, it in enumerate(queries)]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    checked = shell.run("promtool", "check", "rules", tmp_path / "rules.yml")
    assert f"{len(queries)} rules found" in checked.stdout
