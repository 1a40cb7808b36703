"""The first release's agent, command line and stored state, beside this version's."""

import os
import signal

import pytest

from daemons import QUITS_ON_TERM, kill_supervisor_at_launches
from harness import CREEL, JOBS

RELEASED = os.environ.get("CREEL_RELEASED", "")

pytestmark = pytest.mark.skipif(not RELEASED, reason="`make test-release` sets CREEL_RELEASED")


@pytest.fixture
def mixed(daemons):
    """This manager, with its clock ahead, and the release's agent."""
    daemons.set_manager_clock(30)
    daemons.start_manager()
    daemons.start_agent(RELEASED)
    daemons.await_node()
    return daemons


def test_its_agent_runs_jobs_and_their_stops_are_told_by_cause(mixed):
    assert mixed.creel("run", "--", "echo", "out").stdout == "out\n"
    assert (
        mixed.ending(mixed.detach("--time-limit=1s", "--", *QUITS_ON_TERM))["reason"]
        == "time-limit"
    )
    across = mixed.await_output(mixed.detach("--time-limit=4s", "--", *QUITS_ON_TERM))
    mixed.stop("manager")
    mixed.start_manager()
    assert mixed.ending(across)["reason"] == "time-limit"
    mixed.creel("audit")


def test_its_agent_runs_no_copy_twice_when_its_supervisor_is_killed(mixed):
    assert set(kill_supervisor_at_launches(mixed, mixed.node, 40).values()) == {1}


def test_its_agent_runs_spark_with_its_settings(daemons):
    daemons.start_manager()
    daemons.start_agent(RELEASED)
    daemons.await_node()
    script = 'eval "$("$0" env)" && exec "$@"'
    submit = daemons.spark_command(JOBS / "shuffle.py", conf={"spark.executor.instances": "1"})
    assert "sums [(0, 166833)" in daemons.run("sh", "-c", script, RELEASED, *submit).stdout


def test_its_agent_runs_a_pipeline_and_what_it_cannot_do_is_refused(mixed):
    first = mixed.await_output(mixed.detach("--time-limit=1h", "--", *QUITS_ON_TERM))
    sweep = mixed.detach("--after-any", first, "--indices=4-5", "--", "printenv", "CREEL_INDEX")
    assert "current Creel agent" in mixed.creel("exec", first, check=False).stderr
    assert "upgrade" in mixed.creel("update", first, "--time-limit=2h", check=False).stderr
    mixed.creel("update", first, "--time-limit=1s")
    assert mixed.ending(first)["reason"] == "time-limit"
    assert mixed.ending(sweep)["reason"] == "succeeded"
    assert sorted(mixed.creel("logs", sweep).stdout.split()) == ["4", "5"]


def test_its_manager_is_called_too_old_for_what_it_would_ignore(daemons):
    daemons.start_manager(binary=RELEASED)
    job = daemons.detach("--", "true")
    for command in [
        ["run", "--after", job, "--", "true"],
        ["update", job, "--time-limit=1m"],
        ["pause", job],
        ["rerun", job],
        ["exec", job],
    ]:
        assert "too old" in daemons.creel(*command, check=False).stderr, command
    assert daemons.json("update", job, "--priority=2")["priority"] == 2
    assert [it["state"] for it in daemons.json("jobs")] == ["waiting"]


def test_its_commands_work(daemons):
    daemons.start()
    assert daemons.run(RELEASED, "run", "--", "echo", "out").stdout == "out\n"
    running = daemons.run(RELEASED, "run", "--detach", "--", "sleep", "600").stdout.strip()
    reports = [
        "jobs",
        "job 1",
        "why 1",
        "wait 1",
        "logs 1",
        "nodes",
        "queues",
        "top",
        "usage",
        "audit",
    ]
    changes = [
        f"kill {running}",
        "nodes drain node",
        "nodes resume node",
        "token create ada",
        "token list",
    ]
    for command in reports + changes:
        assert daemons.run(RELEASED, *command.split(), "--json").stdout, command


@pytest.mark.parametrize("order", [("manager", "agent"), ("agent", "manager")])
def test_its_state_opens_whole_under_a_running_job(daemons, tmp_path, order):
    daemons.start_manager(binary=RELEASED)
    daemons.start_agent(RELEASED)
    daemons.await_node()
    token = daemons.run(RELEASED, "token", "create", "root", "--admin").stdout
    daemons.run(RELEASED, "login", "--url", daemons.url, input=token)
    daemons.creel("run", "--", "sh", "-c", "echo past; exit 3", check=False)
    go, old_supervisor = tmp_path / "go", daemons.supervisor()
    running = daemons.detach("--", "sh", "-c", f"echo up; until [ -e {go} ]; do sleep 0.05; done")
    daemons.await_output(running)
    waiting = daemons.detach("--memory=2g", "--", "echo", "later")
    # By the release's own command, which knows none of the fields added since.
    show = (RELEASED, "job", "1", "--json")
    past = daemons.run(*show).stdout
    assert '"exit_code": 3' in past

    for name in order:
        daemons.stop(name, signal.SIGTERM)
        daemons.start_manager() if name == "manager" else daemons.start_agent(CREEL)
        assert (
            daemons.creel(
                "run", "--memory=64m", "--time-limit=1m", "--preemptible", "--", "true"
            ).stdout
            == ""
        )
    assert (daemons.run(*show).stdout, daemons.creel("logs", "1").stdout) == (past, "past\n")
    assert daemons.supervisor() == old_supervisor
    go.touch()
    assert [daemons.ending(job)["reason"] for job in (running, waiting)] == ["succeeded"] * 2
    assert daemons.detach("--", "true") == "6"
