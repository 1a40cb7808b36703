"""The page from another host, over TLS, with real Spark and a standby. It makes namespaces."""

import contextlib
import signal
import sys

import pytest
from browsing import card, launch, look, sign_in, visit
from playwright.sync_api import expect

from harness import REPO, Client, eventually

sys.path.append(str(REPO / "tests/cluster"))
from hosts import Network

pytestmark = pytest.mark.timeout(1500)
QUERY = """
import os, sys, time
from pyspark.sql import SparkSession
spark = SparkSession.builder.appName("nightly").getOrCreate()
print(spark.range(1000).selectExpr("sum(id) as grand_total").collect(), flush=True)
spark.sparkContext.setJobDescription("napping")
try:
    spark.sparkContext.parallelize([1], 1).foreach(lambda _: time.sleep(3600))
except Exception:
    print("the nap was cut short", flush=True)
while not os.path.exists(sys.argv[1]):
    time.sleep(0.2)
print(spark.range(10).count(), "rows")
"""
# What a job's own page might try, as whoever looks at it.
MISCHIEF = """async ([api, other]) => {
  const post = { method: "POST", credentials: "include" };
  const tries = {
    list: () => fetch(`${api}/jobs`, { credentials: "include" }),
    kill: () => fetch(`${api}/jobs/1/kill`, post),
    blind: () => fetch(`${api}/jobs/1/kill`, { ...post, mode: "no-cors" }),
    other: () => fetch(other, { credentials: "include" }),
    pass: () => fetch(location.href.replace(/application_\\d+_\\d+/, "1")),
    frame: async () => ({ ok: Boolean(open("/").sessionStorage) }),
    cookie: async () => ({ ok: Boolean(document.cookie) }),
  };
  const worked = [];
  for (const [name, attempt] of Object.entries(tries)) {
    if (await attempt().then((it) => it.ok, () => false)) worked.push(name);
  }
  return worked;
}"""


@pytest.fixture
def network(playwright, tmp_path):
    with contextlib.closing(Network(tmp_path)) as made:
        yield made.cluster(nodes=2, standby=True, flags=["--node-timeout=20s"])


@pytest.fixture
def browse(playwright, network, tmp_path):
    browser = launch(playwright, tmp_path, network.user.prefix)
    # The cluster is its own authority, which a person would import.
    yield lambda: browser.new_context(ignore_https_errors=True).new_page()
    browser.close()


def client(network, name, *flags):
    secret = network.user.creel("token", "create", name, *flags).stdout.strip()
    variables = {"CREEL_TOKEN": secret, "CREEL_URL": network.url.split(",")[0]}
    return Client(network.user.env | variables, network.user.prefix)


def open_spark(page):
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Spark UI").click()
    return opened.value


def test_spark_is_seen_by_its_owner_alone_through_a_failover_and_a_lost_node(network, browse):
    owner, admin = client(network, "root"), client(network, "ops", "--admin")
    host, folder = network.user, network.home
    bystander = owner.detach("--memory=64m", "--cores=0.1", "--", "sleep", "3600")
    (folder / "job.py").write_text(QUERY)
    host.env |= host.json("env", "--spark-on-nodes")
    conf = {
        "spark.ui.enabled": "true",
        "spark.yarn.tags": "spread",
        "spark.yarn.stagingDir": f"file://{folder}",
    }
    host.start("spark", *host.spark_command(folder / "job.py", folder / "release", conf=conf))
    eventually(lambda: "grand_total" in (host.home / "spark.log").read_text(), 600)
    job = owner.json("jobs")[-1]["id"]

    page = browse()
    visit(page, owner, f"jobs/{job}")
    expect(card(page, "Containers")).to_contain_text("executor 2")
    look(page, "job-spark")
    watcher = browse()
    visit(watcher, admin, f"jobs/{job}")
    for viewer in (watcher, page):
        spark = open_spark(viewer)
        expect(spark.locator("#activeJob-table")).to_contain_text("napping")
        spark.get_by_role("link", name="SQL").click()
        expect(spark.locator("body")).to_contain_text("collect at")
        spark.get_by_role("link", name="Executors").click()
        expect(spark.locator("#active-executors-table tbody tr")).to_have_count(3, timeout=90_000)
        spark.get_by_role("link", name="stderr").first.click()
        spark.wait_for_url("**/node/containerlogs/**")
        expect(spark.locator("body")).to_contain_text("Executor")
        api, log_link = f"{owner.env['CREEL_URL']}/api/v1", spark.url
        spark.go_back()
        assert spark.evaluate(MISCHIEF, [api, log_link]) == []
    assert owner.job(bystander)["state"] == "running"

    stranger = browse()
    stranger.goto(spark.url)
    sign_in(stranger, client(network, "mallory"))
    link = stranger.get_by_role("link", name="Open it")
    expect(link).to_be_visible()
    look(stranger, "follow")
    link.click()
    expect(stranger.locator("body")).to_contain_text("only its owner or an administrator")
    assert stranger.goto(log_link).status == 403

    spark.get_by_role("link", name="Jobs", exact=True).click()
    spark.on("dialog", lambda dialog: dialog.accept())
    spark.locator("#activeJob-table .kill-link").click()
    eventually(lambda: "cut short" in (host.home / "spark.log").read_text())

    first, second = network.managers
    first.kill("manager")
    expect(page.get_by_role("status")).to_be_visible()
    expect(page.locator("footer")).to_contain_text(f"Now served by {second.address}")
    expect(page.get_by_role("status")).to_be_hidden()
    network.await_nodes()
    expect(card(page, "Containers")).to_contain_text("executor 2")

    lost = network.nodes[0]
    lost.plug(False)
    lost.daemons["agent"].send_signal(signal.SIGSTOP)
    expect(card(page, "Findings")).to_contain_text("node-out-of-touch", timeout=60_000)
    expect(card(page, "Findings")).to_contain_text(f"lost what it ran on {lost.name}")
    expect(card(page, "Containers")).to_contain_text("was lost with its node")
    expect(card(page, "Containers")).to_contain_text("executor 3", timeout=120_000)
    look(page, "job-spark-lost")
    (folder / "release").touch()
    expect(page.locator(".title .badge")).to_have_text("succeeded", timeout=400_000)
