"""Dependencies, sweeps, reruns, changes, keys and jobs' own webhooks, from the command line."""

import json
import os
import re
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import JOBS, Client, eventually

QUEUES = """
[queues.tight]
max_running_jobs = 1
[queues.roomy]
max_time_limit = "1h"
[queues.small]
maximum = { memory = "768m" }
"""


def until(file):
    """A script that waits for the file."""
    return f"until [ -e {file} ]; do sleep 0.05; done"


def refusal(client, *arguments):
    refused = client.creel(*arguments, check=False, input="")
    assert refused.returncode == 2, refused
    return refused.stderr


def paste(client, job, **options):
    """Runs the last command in the job's remedy."""
    command = re.findall(r"`(creel [^`]*)`", client.json("why", job)["remedy"])[-1]
    return client.run("sh", "-c", command, **options)


def crash_manager(cluster):
    old = cluster.manager_pid()
    os.kill(old, signal.SIGKILL)
    eventually(lambda: cluster.manager_pid() != old)
    eventually(lambda: {it["state"] for it in cluster.json("nodes")} == {"ready"})


def test_a_job_waits_out_of_line_for_its_steps_across_a_crash(cluster, tmp_path):
    first = cluster.detach("--name=first", "--", "sh", "-c", until(tmp_path / "go"))
    failing = cluster.detach("--", "false")
    whole = ["--gang", "--count=2", "--memory=2g", "--", "test", "-e", tmp_path / "go"]
    second = cluster.detach("--after", first, "--after-any", failing, *whole)
    paused = cluster.detach("--after", first, "--", "true")
    cluster.creel("pause", paused)
    cluster.await_state(failing, "failed")
    crash_manager(cluster)
    why = cluster.json("why", second)
    assert (why["reason"], why["blocked_by"]) == ("dependency", [first])
    assert "(first)" in why["message"]
    assert [it["holds"] for it in cluster.json("nodes")] == [[], []]
    assert {it["waiting_jobs"] for it in cluster.json("queues")} == {0}
    (tmp_path / "go").touch()
    cluster.creel("wait", second)
    assert cluster.json("why", paused)["reason"] == "paused"
    paste(cluster, paused)
    cluster.creel("wait", paused)


def test_what_could_never_run_is_refused_at_once(cluster):
    job = cluster.detach("--", "sleep", "60")
    for flags, cause in [
        (["--after=99"], "no job 99"),
        (["--after="], "number is missing"),
        ([f"--after={job},"], "number is missing"),
        ([f"--after={job}", "--memory=1t"], "1 TB"),
        (["--max-running=0"], "lets nothing run"),
        (["--max-running=1", "--gang", "--count=2"], "gang"),
        (["--indices=9-7"], "rising ranges"),
        (["--indices=5", "--count=5"], "0 to 4"),
        (["--indices=0-4000000000"], "1000000 copies"),
        (["--webhook=http://127.0.0.1:1/"], "--allow-webhook"),
    ]:
        assert cause in refusal(cluster, "run", *flags, "--", "true"), flags
    assert len(cluster.json("jobs")) == 1


def test_a_mended_sweep_goes_on_from_its_failed_copies_with_what_they_doomed(cluster, tmp_path):
    ledger, mended = tmp_path / "ledger", tmp_path / "mended"
    script = f"case $CREEL_INDEX in 3|7|8) test -e {mended} || exit 1;; esac; "
    script += f"echo $CREEL_INDEX/$CREEL_COUNT/$SECRET >> {ledger}"
    flags = ["--count=10", "--max-running=2", "--", "sh", "-c", script]
    secret = cluster.env | {"SECRET": "hunter2"}
    sweep = cluster.creel("run", "--detach", *flags, env=secret).stdout.strip()
    report = cluster.detach("--after", sweep, "--", "sh", "-c", f"echo report >> {ledger}")
    mail = cluster.detach("--after", report, "--", "sh", "-c", f"echo mail >> {ledger}")
    cluster.creel("wait", cluster.detach("--after-any", mail, "--", "true"))
    why, shown = cluster.json("why", mail), cluster.job(sweep)
    assert (why["reason"], why["blocked_by"]) == ("dependency-failed", [report, sweep])
    assert (shown["failed_indices"], shown["progress"]["succeeded"]) == ("3,7-8", 7)
    assert shown["command"][-1] == script and "hunter2" not in json.dumps(shown)
    runs = [(it["granted_ms"], it["finished_ms"]) for it in shown["history"]]
    assert max(sum(start <= at < end for start, end in runs) for at, _ in runs) == 2
    crash_manager(cluster)
    mended.touch()
    paste(cluster, mail)
    *copies, last_but_one, last = ledger.read_text().split()
    assert sorted(copies) == [f"{index}/10/hunter2" for index in range(10)]
    assert (last_but_one, last) == ("report", "mail")
    assert "no copy of job 5 failed" in refusal(cluster, "rerun", "--failed", "5")


def test_two_broken_steps_are_mended_in_either_order(cluster, tmp_path):
    left, right = (cluster.detach("--", "test", "-e", tmp_path / "mended") for _ in range(2))
    join = cluster.detach("--after", f"{left},{right}", "--", "touch", tmp_path / "joined")
    cluster.await_state(left, "failed"), cluster.await_state(right, "failed")
    [culprit] = cluster.json("why", join)["blocked_by"]
    (tmp_path / "mended").touch()
    cluster.creel("rerun", *{left, right} - {culprit}, "--dependents")
    cluster.creel("rerun", culprit, "--dependents")
    assert (tmp_path / "joined").exists()
    doomed = cluster.detach("--after", left, "--", "echo", "ran")
    stand_in = cluster.detach("--", "true")
    assert cluster.creel("rerun", doomed, "--after", stand_in).stdout == "ran\n"


def test_indices_pick_copies_and_a_rerun_may_be_larger(cluster):
    said = "echo $CREEL_INDEX/$CREEL_COUNT/$CREEL_MEMORY_MB"
    first = cluster.creel("run", "--indices", "3, 7-8", "--", "sh", "-c", said)
    assert sorted(first.stdout.split()) == ["3/9/512", "7/9/512", "8/9/512"]
    assert cluster.creel("rerun", "1", "--memory=1g").stdout.count("/1024") == 3


def test_a_paused_sweep_starts_nothing_more_and_counts_its_copies(cluster, tmp_path):
    script = until(tmp_path / "go")
    job = cluster.detach("--count=5", "--max-running=2", "--", "sh", "-c", script)
    assert cluster.await_state(job, "running")["progress"]["waiting"] == 3
    cluster.creel("pause", job)
    (tmp_path / "go").touch()
    eventually(lambda: cluster.job(job)["progress"]["succeeded"] == 2)
    crash_manager(cluster)
    cluster.creel("run", "--", "true")
    assert "2 done, 0 failed, 0 running, 3 waiting" in cluster.json("why", job)["message"]
    cluster.creel("resume", job)
    cluster.creel("wait", job)
    assert "has ended" in refusal(cluster, "pause", job)


def test_a_running_jobs_time_limit_can_be_raised_and_lowered(cluster):
    job = cluster.detach("--time-limit=3s", "--", "sleep", "600")
    cluster.creel("update", job, "--time-limit=1h")
    witness = cluster.detach("--time-limit=4s", "--", "sleep", "600")
    cluster.await_state(witness, "failed")
    assert cluster.job(job)["state"] == "running"
    cluster.creel("update", job, "--time-limit=1s")
    cluster.await_state(job, "failed")
    assert "`creel rerun 1 --time-limit 2s`" in cluster.json("why", job)["remedy"]


def test_remedies_for_a_wait_can_be_pasted(up, tmp_path):
    (tmp_path / "queues.toml").write_text(QUEUES)
    cluster = up("--memory=2g", "--cores=8", "--queues", tmp_path / "queues.toml")
    cluster.detach("--queue=tight", "--memory=1g", "--time-limit=50m", "--", "sleep", "600")
    queued = cluster.detach("--queue=tight", "--", "true")
    change = ["update", queued, "--queue=roomy", "--priority=3", "--time-limit=2h"]
    assert "1h" in refusal(cluster, *change) and cluster.job(queued)["priority"] == 0
    paste(cluster, queued)
    cluster.creel("wait", queued)

    _, capped = (cluster.detach("--queue=small", "--", "sleep", "600") for _ in range(2))
    smaller = re.findall("`(.*)`", cluster.json("why", capped)["remedy"])[0]
    assert smaller.endswith("--memory 256m")
    cluster.await_state(
        cluster.run("sh", "-c", f"{smaller} --detach").stdout.split()[-1], "running"
    )
    cluster.creel("kill", "--queue=small", "--yes")

    large = cluster.detach("--queue=roomy", "--memory=2g", "--", "true")
    eventually(lambda: cluster.json("why", large)["reason"] == "holding")
    small = cluster.detach("--queue=roomy", "--", "true")
    assert "--time-limit" in paste(cluster, small).args[-1]
    cluster.creel("wait", small)

    assert paste(cluster, large).stdout == "job 1 killed\n"
    cluster.creel("wait", large)


def test_kill_by_filter_says_what_it_will_hit(cluster):
    ada = Client(cluster.env | {"CREEL_TOKEN": cluster.creel("token", "create", "ada").stdout})
    for client, name in [(cluster, "etl-a"), (cluster, "etl-b"), (cluster, "fit"), (ada, "etl-c")]:
        client.detach("--name", name, "--", "sleep", "600")
    assert [it["id"] for it in cluster.json("kill", "--name=etl*", "--dry-run")] == ["1", "2"]
    assert re.search("etl-a.*etl-b.*--yes", refusal(cluster, "kill", "--name=etl*"), re.DOTALL)
    assert "only its owner" in refusal(ada, "kill", "--all-users", "--yes")
    assert [it["id"] for it in cluster.json("kill", "--name=etl*", "--yes")] == ["1", "2"]
    assert [it["id"] for it in cluster.json("kill", "--user=ada", "--yes")] == ["4"]
    assert [it["name"] for it in cluster.json("jobs", "--state=running")] == ["fit"]


def test_a_key_starts_one_job_for_each_user_across_a_crash(cluster):
    ada = Client(cluster.env | {"CREEL_TOKEN": cluster.creel("token", "create", "ada").stdout})
    first = cluster.creel("run", "--key=night", "--", "sh", "-c", "echo $CREEL_JOB").stdout
    crash_manager(cluster)
    assert cluster.creel("run", "--key=night", "--", "sh", "-c", "echo $CREEL_JOB").stdout == first
    assert "belongs to job 1" in refusal(cluster, "run", "--key=night", "--", "false")
    assert ada.detach("--key=night", "--", "true") == "2"


def test_another_user_can_use_none_of_it(cluster):
    ada, bob = (
        Client(cluster.env | {"CREEL_TOKEN": cluster.creel("token", "create", name).stdout})
        for name in ("ada", "bob")
    )
    ada.creel("run", "--", "sh", "-c", "exit 1 # hunter2", check=False)
    live = ada.detach("--", "sh", "-c", "sleep 600 # hunter2")
    bob.creel("wait", own := bob.detach("--", "true"))
    for command in [
        ["run", "--after", live, "--", "true"],
        ["run", "--after-any", "1", "--", "true"],
        ["rerun", "1"],
        ["rerun", own, "--after", live],
        ["update", live, "--priority=1"],
        ["pause", live],
        ["resume", live],
        ["exec", live, "--", "true"],
        ["kill", "--user=ada", "--yes"],
    ]:
        assert "is ada's" in refusal(bob, *command), command
    for job in ("1", live):
        assert "hunter2" in ada.creel("job", job).stdout
        assert "hunter2" not in bob.creel("job", "--json", job).stdout
    assert [it["state"] for it in ada.json("jobs")] == ["failed", "running", "succeeded"]


@pytest.fixture
def hooks():
    """Takes notices, except under /stuck, where it never answers."""
    over = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path.endswith("/stuck"):
                return over.wait()
            server.calls.append((self.path, notice["job"]["id"]))
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        over.set()
        server.shutdown()


def test_a_jobs_own_webhook_reaches_only_what_is_allowed(hooks, up):
    own = f"{hooks.url}/users"
    cluster = up(f"--webhook={hooks.url}/all", "--webhook-on=failure", f"--allow-webhook={own}")
    ada = Client(cluster.env | {"CREEL_TOKEN": cluster.creel("token", "create", "ada").stdout})
    assert "--allow-webhook" in refusal(ada, "run", f"--webhook={own}/../all", "--", "true")
    jobs = []
    for client, flags, program in [
        (ada, [f"--webhook={own}/stuck"], "true"),
        (cluster, [f"--webhook={own}/end"], "true"),
        (cluster, [f"--webhook={own}/failure", "--webhook-on=failure"], "true"),
        (cluster, [f"--webhook={own}/failure", "--webhook-on=failure"], "false"),
    ]:
        jobs.append(client.detach(*flags, "--", program))
        client.creel("wait", jobs[-1], check=False)
    expected = [("/all", jobs[3]), ("/users/end", jobs[1]), ("/users/failure", jobs[3])]
    eventually(lambda: set(expected) <= set(hooks.calls))
    assert sorted(hooks.calls) == expected
    assert own not in cluster.creel("job", "--json", jobs[1]).stdout


@pytest.mark.slow
def test_spark_waits_by_a_tag_is_paused_and_tells_its_own_webhook(hooks, up, tmp_path):
    cluster = up("--memory=4g", "--cores=4", f"--allow-webhook={hooks.url}")
    first = cluster.detach("--", "sh", "-c", until(tmp_path / "go"))
    conf = {"spark.executor.instances": "1", "spark.yarn.tags": "after=99"}
    assert "no job 99" in cluster.spark(JOBS / "shuffle.py", conf=conf, check=False).stderr
    conf["spark.yarn.tags"] = f"after={first}"
    conf["spark.yarn.appMasterEnv.CREEL_JOB_WEBHOOK"] = f"{hooks.url}/spark"
    log = tmp_path / "spark.log"
    spark = cluster.spawn(*cluster.spark_command(JOBS / "shuffle.py", conf=conf), log=log)
    [job] = eventually(lambda: [it["id"] for it in cluster.json("jobs")[1:]], 200)
    assert cluster.json("why", job)["blocked_by"] == [first]
    last = cluster.detach("--after", job, "--", sys.executable, "-V")
    cluster.creel("pause", job)
    (tmp_path / "go").touch()
    cluster.creel("wait", first)
    assert cluster.json("why", job)["reason"] == "paused"
    cluster.creel("resume", job)
    assert spark.wait(300) == 0 and "sums [" in log.read_text()
    cluster.creel("wait", last)
    assert eventually(lambda: hooks.calls) == [("/spark", job)]
