"""The web page, in Chromium, against live clusters."""

import re
import signal
import sys

from browsing import card, confirm, look, sign_in, user, visit
from playwright.sync_api import expect

from harness import eventually
from scenes import AWKWARD_NAME, AWKWARD_SHOWN, large_job_waits

LONG_HOST = "ip-10-142-87-203.eu-central-1.compute.internal.data-platform.example"


def test_a_hold_is_explained_and_killing_what_is_in_its_way_ends_it(up, tmp_path, page):
    scene = large_job_waits(up, tmp_path)
    cluster, why = scene.cluster, scene.cluster.json("why", scene.large)
    [held] = [node["name"] for node in cluster.json("nodes") if node["holds"]]
    visit(page, user(cluster, "root"))
    expect(page.locator(".tile.is-held")).to_have_text(re.compile(f"{held}.*for train-ranker"))
    for words in ("train-ranker", "holding", why["message"].split(". ")[0], "Starts in "):
        expect(card(page, "Waiting")).to_contain_text(words)
    names = ["clickstream-rollup", "feature-export", "notebook"]
    expect(card(page, "Running").locator(".name")).to_have_text(names)
    look(page, "overview")

    page.keyboard.press("q")
    research = page.get_by_role("row", name="research")
    expect(research).to_contain_text(re.compile("waits below guarantee.*GB·s"))
    expect(page.get_by_role("row", name="nightly").locator("[data-title=Borrowed]")).to_be_visible()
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
    expect(card(page, "All containers").locator("svg polygon")).to_have_count(2)
    look(page, "job-running")
    confirm(page, "Kill")
    expect(page.get_by_role("log")).to_contain_text("The job has ended.")
    assert cluster.job(scene.small[0])["state"] == "killed"
    cluster.creel("wait", scene.large)
    page.keyboard.press("o")
    expect(card(page, "Waiting")).to_contain_text("Nothing is waiting.")
    expect(page.locator(".tile.is-held")).to_have_count(0)


def test_an_empty_cluster_says_what_to_do(up, page):
    visit(page, user(up("--nodes=0"), "ada"))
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
    visit(page, user(cluster, "root"))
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
    visit(page, user(cluster, "ada"))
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
    visit(page, user(cluster, "root"), f"jobs/{job}")
    page.keyboard.press("t")
    cluster.await_state(job, "failed", 180)
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 21, 23)")
    expect(card(page, "Findings")).to_contain_text("out-of-memory")
    expect(card(page, "Memory")).to_contain_text(re.compile("ran out of heap.*heap at .* of 9. MB"))
    expect(card(page, "Memory").locator("svg polygon")).to_have_count(2)
    expect(card(page, "Garbage collection").locator("svg polygon")).to_have_count(1)
    expect(card(page, "Status")).to_contain_text(f"With the larger heap: creel rerun {job}")
    look(page, "job-failed-dark")


def test_a_node_is_drained_and_resumed(cluster, page):
    visit(page, user(cluster, "ada", "--admin"), "nodes/node2")
    for verb, state in (("Drain", "drained"), ("Resume", "ready")):
        confirm(page, verb)
        expect(page.locator(".title .badge")).to_have_text(state)
        assert [node["state"] for node in cluster.json("nodes")] == ["ready", state]


def test_a_token_signs_in_with_only_its_own_rights(cluster, page):
    job = cluster.detach("--", sys.executable, "-c", "import time; time.sleep(600)")
    page.goto(f"{cluster.url}/#/jobs/{job}")
    page.get_by_label("Token").fill("creel_mistyped")
    page.keyboard.press("Enter")
    expect(card(page, "Sign in")).to_contain_text("not issued by this cluster")
    look(page, "sign-in")
    sign_in(page, user(cluster, "visitor"))
    expect(page.locator("#who")).to_contain_text("visitor")
    expect(page.get_by_role("log")).to_contain_text("only its owner")
    expect(page.locator(".title").get_by_role("button")).to_have_count(0)
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()


def test_the_page_tells_the_truth_while_its_manager_falters(daemons, page):
    daemons.start()
    visit(page, user(daemons, "ada"), "jobs/7")
    expect(page.locator("main")).to_contain_text("There is no job 7")
    page.goto(f"{daemons.url}/#/jobs?state=asleep&limit=-1")
    expect(card(page, "Jobs")).to_be_visible()
    banner, manager = page.get_by_role("status"), daemons.running["manager"]

    refusal = {"code": "too-many-requests", "message": "ada is over the limit"}
    page.route("**/api/v1/jobs?*", lambda it: it.fulfill(status=429, json=refusal), times=2)
    expect(banner).to_contain_text("Ada is over the limit")
    expect(banner).to_be_hidden()
    manager.send_signal(signal.SIGSTOP)
    expect(banner).to_contain_text("does not answer")
    manager.send_signal(signal.SIGCONT)
    daemons.creel("run", "--name=afterwards", "--", "true")
    expect(card(page, "Jobs")).to_contain_text("afterwards")
    expect(banner).to_be_hidden()

    daemons.stop("manager")
    expect(banner).to_be_visible()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    daemons.start_manager()
    assert page.goto(f"{daemons.url}/proxy/1/").url.endswith("/")
    expect(page.get_by_label("Token")).to_be_visible()


def test_ages_follow_the_managers_clock(cluster, page):
    job = cluster.detach("--", "sleep", "600")
    page.clock.install(time="2031-01-01T00:00:00")
    visit(page, user(cluster, "ada"), f"jobs/{job}")
    expect(card(page, "Status").locator("div:has(> dt:text-is('Ran')) dd")).to_have_text(
        re.compile(r"^(\dm ?)?(\d+s)?$")
    )


def test_lists_keep_their_filters_and_their_place(cluster, page):
    alice, bob = user(cluster, "alice"), user(cluster, "bob")
    for number in range(40):
        (alice if number % 2 else bob).detach(f"--name=report-{number}", "--", "false")
    alice.creel("run", "--name=report-fine", "--", "true")
    visit(page, alice)
    card(page, "In trouble").get_by_role("link", name="12 of 40 jobs").click()
    names = page.locator("tbody .name")
    expect(names).to_have_count(40)
    look(page, "jobs")
    names.last.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    names.nth(38).click()
    page.get_by_role("button", name="Run again").click()
    page.go_back()
    expect(page.get_by_role("dialog")).to_have_count(0)
    eventually(lambda: page.evaluate("scrollY") == place > 0)
    page.get_by_role("link", name="bob").first.click()
    expect(names).to_have_count(20)
    expect(page.get_by_label("State")).to_have_value("in trouble")
    page.goto(f"{cluster.url}/#/jobs?search=report+ALICE")
    expect(names).to_have_count(21)


def test_cores_are_borrowed_too_and_a_phone_shows_it(up, tmp_path, page):
    queues = 'default_queue = "a"\n[queues.a]\nguarantee = "25%"\n[queues.b]\nguarantee = "75%"\n'
    (tmp_path / "queues.toml").write_text(queues)
    cluster = up("--memory=4g", "--cores=16", "--queues", tmp_path / "queues.toml")
    cluster.detach("--cores=12", "--", "sleep", "600")
    page.set_viewport_size({"width": 390, "height": 800})
    visit(page, user(cluster, "ada"), "queues")
    borrowed = page.locator("tr:has(a:text-is('a')) [data-title=Borrowed]")
    expect(borrowed).to_have_text("8 cores")
    expect(borrowed).to_be_in_viewport()


def test_a_dead_node_shows_its_drain_and_the_jobs_that_it_took(daemons, page):
    daemons.start_manager("--node-timeout=25s")
    daemons.add_agent(LONG_HOST, "--memory=2g", "--cores=4")
    ada = user(daemons, "ada", "--admin")
    jobs = [
        daemons.await_output(daemons.detach(f"--name={name}", *flags, "--", "sh", "-c", script))
        for name, flags, script in [
            ("once", [], "echo hello; sleep 600"),
            ("retried", ["--retries=1"], "echo hello; sleep 600"),
        ]
    ]
    visit(page, ada)
    ada.creel("nodes", "drain", LONG_HOST)
    daemons.stop(LONG_HOST)
    expect(card(page, "In trouble").get_by_text("node-out-of-touch")).to_have_count(2)
    look(page, "overview-away")
    page.locator(".tile").click()
    expect(page.locator(".title .badge")).to_contain_text(["", "draining"])
    page.get_by_role("button", name="Resume").click()
    expect(page.get_by_role("dialog")).to_contain_text("ends its drain")
    page.keyboard.press("Escape")
    expect(card(page, "Jobs that lost work here").locator(".name")).to_have_text(
        ["retried", "once"]
    )
    look(page, "node-lost")
    page.keyboard.press("o")
    expect(card(page, "In trouble").get_by_text("node-lost")).to_have_count(2)
    page.goto(f"{daemons.url}/#/jobs/{jobs[0]}")
    expect(page.get_by_role("log")).to_contain_text(re.compile(r"cannot be read.*has ended\.$"))
    daemons.add_agent(LONG_HOST, "--memory=2g", "--cores=4")
    expect(page.get_by_role("log")).to_contain_text("hello")
