"""The manual's commands. `sh` blocks are run; those that need other hosts are at least parsed."""

import gzip
import re
import shlex
import shutil

import pytest

from harness import JOBS, REPO

PAGES = {page.name: page.read_text() for page in [REPO / "README.md", *REPO.glob("docs/*.md")]}
FENCE = r"^ *```(\w*)\n(.*?)^ *```"
# A person types the next line only once the cluster is up.
UNTIL_UP = "trap 'kill -INT $!; wait' EXIT; until creel nodes >/dev/null 2>&1; do sleep 0.1; done"


def blocks(page, kind):
    found = re.findall(FENCE, PAGES[page], re.MULTILINE | re.DOTALL)
    return [text for language, text in found if language == kind]


def mentions(page, program):
    """The words of each command of the program, in backquotes or in a `console` block."""
    prose = re.sub(FENCE, "", PAGES[page], flags=re.MULTILINE | re.DOTALL)
    sessions = "\n".join(blocks(page, "console")).replace("\\\n", " ")
    typed = re.findall(rf"(?:[$#|] +|\$\()({program} [^\n<>&#)]*)", sessions)
    return [shlex.split(it) for it in re.findall(rf"`({program} [^`]*)`", prose) + typed]


@pytest.fixture
def desk(tmp_path):
    """A folder with the files that the manual takes its reader to have."""
    folder, seeds = tmp_path / "desk", REPO / "fuzz/seeds"
    copies = {
        "job.py": JOBS / "shuffle.py",
        "events": seeds / "events/run",
        "logs/events": seeds / "events/run",
        "driver.log": seeds / "text/driver",
        "gc/gc.log": seeds / "text/gc",
    }
    for name, source in copies.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, folder / name)
    (folder / "task.sh").write_text("#!/bin/sh\n")
    (folder / "task.sh").chmod(0o755)
    for name in ["old.toml", "new.toml"]:
        (folder / name).write_text(blocks("queues.md", "toml")[0])
    trace = b"; MaxProcs: 4\n1 0 0 60 2 -1 -1 2 100 -1 1 1 1 -1 -1 -1 -1 -1\n"
    (folder / "KTH-SP2-filtered.swf.gz").write_bytes(gzip.compress(trace))
    return folder


def test_the_readmes_commands_run(shell, desk):
    [script] = blocks("README.md", "sh")
    script = re.sub(r" & .*", f" &\n{UNTIL_UP}", script)
    assert "sums [" in shell.run("bash", "-euo", "pipefail", "-c", script, cwd=desk).stdout


@pytest.mark.parametrize("page", sorted(it for it in PAGES if blocks(it, "sh") and it.islower()))
def test_a_pages_commands_run(cluster, desk, page):
    cluster.creel("run", "--", "sleep", "0.1")
    for script in blocks(page, "sh"):
        assert cluster.run("bash", "-euo", "pipefail", "-c", script, cwd=desk).stdout, script


@pytest.mark.parametrize("page", sorted(PAGES))
def test_commands_flags_targets_and_links_exist(shell, page):
    for _, *words in mentions(page, "creel"):
        names = []
        while words and re.fullmatch("[a-z][a-z-]*", words[0]):
            if names and "Commands:" not in shell.creel(*names, "--help").stdout:
                break
            names.append(words.pop(0))
        usage = shell.creel(*names, "--help").stdout
        for flag in re.findall(r"--[a-z-]+", " ".join(words).split(" -- ")[0]):
            assert re.search(rf"{flag}\b", usage), f"creel {' '.join(names)} has no {flag}"
    for _, target, *_ in mentions(page, "make"):
        shell.run("make", "--dry-run", target, cwd=REPO)
    folder = REPO if page == "README.md" else REPO / "docs"
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", PAGES[page]):
        linked = folder / (path or page)
        assert linked.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings
            ]
