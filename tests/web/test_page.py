"""The web page, in Chromium, against live clusters."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from harness import eventually
from scenes import AWKWARD_NAME, AWKWARD_SHOWN, large_job_waits

SIZES = {"wide": {"width": 1280, "height": 720}, "narrow": {"width": 390, "height": 800}}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def errors():
    """What the browser complained of. A test that expects a complaint takes it out."""
    seen = []
    yield seen
    assert seen == []


@pytest.fixture
def page(up, browser, errors):
    """It closes before the clusters stop, or it would complain of losing them."""
    page = browser.new_page(viewport=SIZES["wide"])
    page.on("console", lambda it: it.type in ("error", "warning") and errors.append(it.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("request", lambda it: it.url.startswith("http://127.0.0.1:") or errors.append(it.url))
    yield page
    page.close()


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def look(page, name):
    """At either width nothing sticks out of the window."""
    for size in ("narrow", "wide"):
        page.set_viewport_size(SIZES[size])
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), (name, size)
        if folder := os.environ.get("SCREENSHOTS"):
            page.wait_for_timeout(2500)
            page.screenshot(path=Path(folder, f"{name}-{size}.png"), full_page=True)


def confirm(page, verb):
    page.get_by_role("button", name=verb).click()
    page.get_by_role("dialog").get_by_role("button", name=verb).click()


def test_a_hold_is_explained_and_killing_what_is_in_its_way_ends_it(up, tmp_path, page):
    scene = large_job_waits(up, tmp_path)
    cluster, why = scene.cluster, scene.cluster.json("why", scene.large)
    [held] = [node["name"] for node in cluster.json("nodes") if node["holds"]]
    page.goto(cluster.url)
    expect(page.locator(".tile.is-held")).to_have_text(re.compile(f"{held}.*for train-ranker"))
    for words in ("train-ranker", "holding", why["message"].split(". ")[0], "Starts in "):
        expect(card(page, "Waiting")).to_contain_text(words)
    names = ["clickstream-rollup", "feature-export", "notebook"]
    expect(card(page, "Running").locator(".name")).to_have_text(names)
    look(page, "overview")

    page.keyboard.press("q")
    expect(page.get_by_role("row", name="research")).to_contain_text("GB·s")
    look(page, "queues")
    page.keyboard.press("n")
    expect(page.locator("tbody tr", has_text="node")).to_have_count(4)
    look(page, "nodes")
    page.get_by_label("State").select_option("held")
    expect(page.locator("tbody a")).to_have_text([held])
    page.get_by_role("link", name=held).click()
    expect(card(page, "Holds")).to_contain_text("train-ranker")
    look(page, "node")
    page.get_by_role("link", name="train-ranker").click()
    expect(card(page, "Status")).to_contain_text("promised")
    look(page, "job-waiting")

    page.get_by_role("link", name=f"job {scene.small[0]}").click()
    expect(page.get_by_role("log")).to_contain_text("batch")
    latest = max(map(int, re.findall(r"batch (\d+)", cluster.creel("logs", scene.small[0]).stdout)))
    expect(page.get_by_role("log")).to_contain_text(f"batch {latest + 3}")
    expect(card(page, "Memory").locator("svg polygon")).to_have_count(2)
    look(page, "job-running")
    confirm(page, "Kill")
    expect(page.get_by_role("log")).to_contain_text("The job has ended.")
    assert cluster.job(scene.small[0])["state"] == "killed"
    cluster.creel("wait", scene.large)
    page.keyboard.press("o")
    expect(card(page, "Waiting")).to_contain_text("Nothing is waiting.")
    expect(page.locator(".tile.is-held")).to_have_count(0)


def test_an_empty_cluster_says_what_to_do(up, page):
    page.goto(up("--nodes=0").url)
    views = {"o": "creel agent", "j": "creel run", "q": "default", "n": "creel agent"}
    for key, words in views.items():
        page.keyboard.press(key)
        expect(page.locator("main")).to_contain_text(words)
        look(page, f"empty-{key}")


def test_names_and_output_stay_text(cluster, page):
    failing = ["sh", "-c", 'echo "$0"; echo "Error: $0" >&2; exit 3', AWKWARD_NAME]
    failed = cluster.detach(f"--name={AWKWARD_NAME}", "--", *failing)
    cluster.await_state(failed, "failed")
    for _ in range(3):
        cluster.detach(f"--name={AWKWARD_NAME}", "--memory=1500m", "--", "sleep", "600")
    places = {
        "": ["Waiting", "In trouble", "Running", "Memory"],
        "jobs": ["Jobs"],
        "nodes/node1": ["Containers"],
        f"jobs/{failed}": ["Output"],
    }
    for view, titles in places.items():
        page.goto(f"{cluster.url}/#/{view}")
        for title in titles:
            expect(card(page, title)).to_contain_text(AWKWARD_SHOWN)
        expect(page.locator("main img")).to_have_count(0)
        look(page, f"awkward-{view.replace('/', '-')}")
    assert page.title() == f"{AWKWARD_SHOWN} · Creel"


def test_a_search_can_be_typed_and_shared(cluster, page):
    for name in ("alpha", "beta", "alphabet"):
        cluster.creel("run", f"--name={name}", "--", "true")
    page.goto(cluster.url)
    page.keyboard.press("/")
    page.keyboard.type("ALPHA\n")
    expect(page.locator("tbody .name")).to_have_text(["alphabet", "alpha"])
    page.get_by_placeholder("Name, user").fill("bet")
    expect(page.locator("tbody .name")).to_have_text(["alphabet", "beta"])
    page.reload()
    expect(page.locator("tbody .name")).to_have_text(["alphabet", "beta"])


def test_a_jvm_gets_charts_and_findings_in_the_dark(cluster, page, tmp_path):
    (tmp_path / "Leak.java").write_text(
        "class Leak { public static void main(String[] a) throws Exception {"
        " var kept = new java.util.ArrayList<byte[]>();"
        " for (;;) { kept.add(new byte[1 << 20]); System.gc(); Thread.sleep(100); } } }"
    )
    job = cluster.detach("--name=leak", "--", "java", "-Xmx96m", tmp_path / "Leak.java")
    page.goto(f"{cluster.url}/#/jobs/{job}")
    page.keyboard.press("t")
    cluster.await_state(job, "failed", 180)
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 21, 23)")
    expect(card(page, "Findings")).to_contain_text("out-of-memory")
    expect(card(page, "Memory").locator("svg polygon")).to_have_count(3)
    expect(card(page, "Garbage collection").locator("svg polygon")).to_have_count(1)
    look(page, "job-failed-dark")


def test_a_node_is_drained_and_resumed(cluster, page):
    page.goto(f"{cluster.url}/#/nodes/node2")
    for verb, state in (("Drain", "drained"), ("Resume", "ready")):
        confirm(page, verb)
        expect(page.locator(".title .badge")).to_have_text(state)
        assert [node["state"] for node in cluster.json("nodes")] == ["ready", state]


def test_a_token_signs_in_with_only_its_own_rights(cluster, page, errors):
    secret = cluster.json("token", "create", "visitor")["secret"]
    job = cluster.detach("--", sys.executable, "-c", "import time; time.sleep(600)")
    # A header that names no token makes the owner's browser a stranger's.
    page.route(
        "**/api/**",
        lambda it: it.continue_(headers={"authorization": "none"} | it.request.headers),
    )
    page.goto(f"{cluster.url}/#/jobs/{job}")
    page.get_by_label("Token").fill("creel_mistyped")
    page.keyboard.press("Enter")
    expect(card(page, "Sign in")).to_contain_text("not issued by this cluster")
    look(page, "sign-in")
    page.get_by_label("Token").fill(f" {secret} ")
    page.keyboard.press("Enter")
    expect(page.locator("#who")).to_contain_text("visitor")
    expect(page.get_by_role("log")).to_contain_text("only its owner")
    confirm(page, "Kill")
    expect(page.get_by_role("alert")).to_contain_text("only its owner")
    assert cluster.job(job)["state"] == "running"
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    errors[:] = [error for error in errors if not re.search("status of 40[13]", error)]


def test_the_page_outlasts_its_manager(cluster, page, errors):
    page.goto(f"{cluster.url}/#/jobs/7")
    expect(page.locator("main")).to_contain_text("There is no job 7")
    page.keyboard.press("j")
    expect(card(page, "Jobs")).to_be_visible()
    cluster.stop()
    expect(page.get_by_role("status")).to_contain_text("does not answer")
    cluster.start()
    cluster.creel("run", "--name=afterwards", "--", "true")
    expect(card(page, "Jobs")).to_contain_text("afterwards")
    eventually(lambda: page.locator("#outage").is_hidden())
    errors[:] = [error for error in errors if not error.startswith("Failed to load resource")]
