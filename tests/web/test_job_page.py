"""One job's page: its charts, its output, and what its owner can do there."""

import re
import sys

import pytest
from browsing import card, confirm, look, user, visit
from playwright.sync_api import expect

GROWS = """
import os, time
kept = []
for step in range(100 if os.environ["CREEL_INDEX"] == "2" else 8):
    kept.append(b"x" * (10 << 20 if step < 8 else 90 << 20))
    time.sleep(0.5 if step < 8 else 0)
"""


@pytest.fixture
def ada(up):
    return user(up("--memory=8g", "--cores=32"), "ada")


def height_of(shape):
    return shape.bounding_box()["y"] + shape.bounding_box()["height"] / 2


@pytest.mark.parametrize(
    ("flags", "program", "who"),
    [(["--count=4"], GROWS, "Copy 2"), ([], "b'x' * (900 << 20)", "Copy 0")],
    ids=["one-of-four", "at-once"],
)
def test_the_container_that_died_is_drawn_reaching_its_limit(ada, page, flags, program, who):
    job = ada.detach("--memory=200m", *flags, "--", sys.executable, "-c", program)
    ada.await_state(job, "failed")
    visit(page, ada, f"jobs/{job}")
    chart = card(page, "Memory")
    expect(chart).to_contain_text(re.compile(f"{who} on node1 outgrew.* 200 MB of its 200 MB"))
    alarms = chart.locator(".ink-alarm :is(polyline, path)")
    expect(alarms).to_have_count(2)
    limit, cross = [height_of(shape) for shape in alarms.all()]
    assert cross == pytest.approx(limit, abs=2)
    look(page, f"job-killed-{len(flags)}")


def test_the_one_failure_among_many_copies_is_what_is_shown(ada, page):
    script = "[ $CREEL_INDEX != 3 ] || { echo broke >&2; seq 20000; exit 1; }; echo fine"
    job = ada.detach("--count=230", "--memory=32m", "--", "sh", "-c", script)
    ada.await_state(job, "failed", 120)
    visit(page, ada, f"jobs/{job}")
    log = page.get_by_role("log")
    expect(log).to_contain_text("broke")
    expect(log).to_contain_text("kB of copy 3’s stdout is left out here.")
    expect(card(page, "Copies")).to_contain_text("succeeded229failed1Failed: 3")
    look(page, "job-sweep")
    with page.context.expect_page() as opened:
        log.get_by_role("link", name="Open the whole file").click()
    expect(opened.value.locator("body")).to_have_text(re.compile(r"^1\s2\s.*20000\s*$", re.S))
    opened.value.close()
    page.set_viewport_size({"width": 390, "height": 800})
    page.get_by_label("Stream").select_option("stderr")
    expect(log).to_have_text("copy 3 stderrbroke The job has ended.")
    page.get_by_label("Stream").select_option("stdout")
    page.get_by_label("Container", exact=True).select_option(label="copy 229 on node1")
    expect(log).to_contain_text("copy 229 stdoutfine")


def test_colours_and_progress_bars_read_as_on_a_terminal(ada, page):
    script = r"printf '\033[31mred\033[0m\r\n10%%\r'; sleep 1; printf '50%%\r\033[K100%%\n'"
    visit(page, ada, "jobs/" + ada.detach("--", "sh", "-c", script))
    expect(page.get_by_role("log")).to_have_text("copy 0 stdoutred 100% The job has ended.")


def test_a_pipeline_is_changed_paused_and_run_again(ada, page, tmp_path):
    script = f"until [ -e {tmp_path}/go ]; do sleep 0.1; done; [ -e {tmp_path}/mended ]"
    first = ada.detach("--name=ingest", "--count=2", "--", "sh", "-c", script)
    second = ada.detach("--name=report", "--after", first, "--", "true")
    visit(page, ada, f"jobs/{second}")
    expect(card(page, "Depends on")).to_contain_text("1 job, 1 still awaited")
    confirm(page, "Change", Time_limit="soon")
    expect(page.get_by_role("alert")).to_contain_text("write it as 90s, 10m or 2h")
    look(page, "dialog")
    page.keyboard.press("Escape")
    confirm(page, "Change", Time_limit="1H 30m", Priority="-3")
    expect(card(page, "Status")).to_contain_text("1h 30m")
    assert ada.job(second)["priority"] == -3
    confirm(page, "Pause")
    expect(page.locator(".title")).to_contain_text("paused")
    look(page, "job-dependent")
    confirm(page, "Resume")
    expect(page.locator(".title")).not_to_contain_text("paused")
    page.get_by_role("link", name="ingest").click()
    (tmp_path / "go").touch()
    ada.await_state(second, "failed")
    (tmp_path / "mended").touch()
    page.get_by_role("button", name="Run again").click()
    page.get_by_label("And the jobs that failed").check()
    page.get_by_role("dialog").get_by_label("Memory").fill("1 GiB")
    page.keyboard.press("Enter")
    expect(card(page, "Status")).to_contain_text(re.compile(f"2 × 1 GB.*Rerun ofjob {first}"))
    assert ada.await_state("4", "succeeded")["name"] == "report"
