"""The pages that `creel sim` and `creel doctor` write."""

import json

from browsing import look
from playwright.sync_api import expect

from harness import REPO


def labels_are_legible(page):
    page.set_viewport_size({"width": 390, "height": 800})
    heights = [label.bounding_box()["height"] for label in page.locator("svg text").all()]
    assert min(heights) >= 12


def test_a_queue_file_that_refuses_or_moves_jobs_is_warned_of_first(shell, page, tmp_path):
    def job(number):
        size = {"memory_mb": 6144 if number % 10 == 0 else 1024, "millicores": 1000}
        times = {"submitted_ms": number * 9000, "started_ms": 10**7, "finished_ms": 10**7 + 60_000}
        queue = "root.etl" if number % 2 == 0 else "root.adhoc"
        names = {"user": f"user{number % 3}", "name": "job", "queue": queue}
        return names | times | {"resources": size, "copies": 1, "state": "succeeded"}

    (tmp_path / "jobs.json").write_text(json.dumps([job(number) for number in range(200)]))
    files = {
        "today": "[queues.etl]\n[queues.adhoc]\n",
        "capped": '[queues.etl]\nmax_container = { memory = "2g" }\n[queues.adhoc]\n',
        "renamed": "[queues.batch]\n[queues.adhoc]\n",
    }
    for name, text in files.items():
        (tmp_path / f"{name}.toml").write_text(text)
    flags = ["--nodes=1", "--memory=8g", "--cores=8", *(f"--queues={it}.toml" for it in files)]
    done = shell.creel("sim", "--trace=jobs.json", *flags, "--html=page.html", cwd=tmp_path)
    page.set_content((tmp_path / "page.html").read_text())
    warnings = ["capped.toml, 20 of 200 jobs never ran", "100 jobs of queue root.etl went to"]
    expect(page.locator("h1 ~ [role=alert]")).to_contain_text(warnings)
    assert all(warning in done.stderr for warning in warnings)
    expect(page.locator("figure", has_text="root.batch")).to_contain_text("lower is better")
    labels_are_legible(page)
    look(page, "sim")


def test_the_doctors_charts_can_be_read_on_a_phone(shell, page, tmp_path):
    seeds = REPO / "fuzz/seeds"
    shell.creel("doctor", seeds / "events/run", seeds / "text/gc", "--html", tmp_path / "page.html")
    page.set_content((tmp_path / "page.html").read_text())
    labels_are_legible(page)
    look(page, "doctor")
