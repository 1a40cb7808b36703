"""`creel run` and the commands around it."""

import json
import signal
import sys

import pytest

from harness import CREEL, eventually, processes_mentioning


def test_arguments_reach_the_program_untouched(cluster):
    arguments = ["a b", "$HOME", "*", "", "--json", "'\";|", "é\n"]
    script = "import json, sys; print(json.dumps(sys.argv[1:]))"
    done = cluster.creel("run", "--", sys.executable, "-c", script, *arguments)
    assert json.loads(done.stdout) == arguments


def test_a_copy_runs_in_the_submitters_folder_and_keeps_its_streams_and_status(cluster, tmp_path):
    script = "pwd; echo $COLOUR >&2; exit 7"
    env = cluster.env | {"COLOUR": "teal"}
    done = cluster.creel("run", "--", "sh", "-c", script, cwd=tmp_path, env=env, check=False)
    assert (done.returncode, done.stdout) == (7, f"{tmp_path}\n")
    assert done.stderr.startswith("teal\n")
    assert cluster.json("why", "1")["reason"] == "exit-status"
    assert cluster.creel("wait", "1", check=False).returncode == 1


def test_more_copies_than_fit_take_turns_and_each_knows_its_place(cluster):
    done = cluster.creel("run", "--count", "50", "--", "sh", "-c", "echo $CREEL_INDEX/$CREEL_COUNT")
    assert sorted(done.stdout.split()) == sorted(f"{index}/50" for index in range(50))


def test_a_gangs_members_learn_each_others_hosts_and_fail_together(cluster):
    script = 'echo $CREEL_GANG_HOSTS; [ "$CREEL_INDEX" = 0 ] && exec sleep 600; sleep 0.3; exit 3'
    done = cluster.creel("run", "--gang", "--count", "2", "--", "sh", "-c", script, check=False)
    assert (done.returncode, done.stdout) == (1, "localhost,localhost\n" * 2)
    assert cluster.charged_mb() == 0


def test_a_copy_is_retried_only_as_often_as_allowed(cluster):
    done = cluster.creel("run", "--retries", "2", "--", "sh", "-c", "echo try; exit 1", check=False)
    assert (done.returncode, done.stdout) == (1, "try\n" * 3)


def test_a_time_limit_is_enforced(cluster):
    done = cluster.creel("run", "--time-limit", "300ms", "--", "sleep", "600", check=False)
    assert done.returncode != 0
    assert cluster.json("why", "1")["reason"] == "time-limit"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--memory", "3G", "--", "true"], "asks for 3 GB"),
        (["--memory", "512", "--", "true"], "a size with a unit"),
        (["--gpus", "1", "--", "true"], "1 gpu"),
        (["--queue", "nowhere", "--", "true"], "choose one of: root.default"),
        (["--gang", "--count", "5", "--", "true"], "room for only 4"),
        (["--count", "0", "--", "true"], "from 1 to"),
        (["--", "no-such-program"], "no such program"),
    ],
)
def test_what_cannot_run_fails_at_once_with_the_cause(cluster, flags, cause):
    done = cluster.creel("run", *flags, check=False, timeout=20)
    assert done.returncode != 0
    assert cause in done.stderr


def test_a_kill_ends_the_whole_tree_even_if_it_ignores_term(cluster, tmp_path):
    script = f"trap '' TERM; (setsid tail -f {tmp_path}/mark &); echo up; sleep 600"
    (tmp_path / "mark").touch()
    job = cluster.detach("--", "sh", "-c", script)
    eventually(lambda: "up" in cluster.creel("logs", job).stdout)
    cluster.creel("kill", job)
    assert processes_mentioning(tmp_path / "mark") == []
    assert (cluster.job(job)["state"], cluster.charged_mb()) == ("killed", 0)


def test_a_waiting_run_says_why_and_ctrl_c_kills_it(cluster, tmp_path):
    hog = cluster.detach("--count", "2", "--memory", "2g", "--name", "hog", "--", "sleep", "600")
    log = tmp_path / "run.log"
    waiting = cluster.spawn(CREEL, "run", "--", "true", log=log)
    eventually(lambda: "(hog)" in log.read_text())
    assert cluster.json("why", "2")["blocked_by"] == [hog]
    waiting.send_signal(signal.SIGINT)
    assert waiting.wait(30) == 130
    assert cluster.job("2")["state"] == "killed"


def test_logs_can_be_followed_to_the_end(cluster):
    job = cluster.detach("--", "sh", "-c", "echo one; sleep 0.5; echo two")
    assert cluster.creel("logs", "--follow", job).stdout == "one\ntwo\n"


def test_terminal_escapes_in_a_name_are_shown_and_not_obeyed(cluster):
    cluster.creel("run", "--name", "\x1b[2Jwipe", "--", "true")
    assert "\\u{1b}[2Jwipe" in cluster.creel("jobs").stdout


def test_a_drained_node_gets_no_work_and_loses_it_at_the_deadline(cluster):
    job = cluster.detach("--count", "2", "--memory", "2g", "--", "sleep", "600")
    cluster.await_state(job, "running")
    cluster.creel("nodes", "drain", "node1", "--deadline", "100ms")
    eventually(lambda: cluster.json("nodes")[0]["state"] == "drained")
    waiting = cluster.detach("--", "true")
    assert cluster.json("why", waiting)["refusals"]["draining"] == 1
    cluster.creel("nodes", "resume", "node1")
    cluster.creel("wait", waiting)


def test_shipped_files_appear_in_the_copys_own_folder_and_cannot_leave_it(cluster, tmp_path):
    source = tmp_path / "a note"
    source.write_text("shipped\n")
    for staging in [(), ("--staging", f"file://{tmp_path}/staging")]:
        done = cluster.creel("run", *staging, "--file", f"{source}#in/note", "--", "cat", "in/note")
        assert done.stdout == "shipped\n"
    assert [path.name for path in tmp_path.glob("staging/*/*/*")] == ["a note"]
    escaping = cluster.creel("run", "--file", f"{source}#../note", "--", "true", check=False)
    assert "outside the container's folder" in escaping.stderr


def test_a_program_is_found_and_started_as_a_shell_would(cluster, tmp_path):
    for folder, mode in {"closed": 0o644, "open": 0o755}.items():
        (tmp_path / folder).mkdir()
        # It has no #! line. With SIGPIPE ignored, `yes` would complain.
        (tmp_path / folder / "tool").write_text('echo "$0" "$@"; yes | head -1\n')
        (tmp_path / folder / "tool").chmod(mode)
    env = cluster.env | {"PATH": f"/nowhere:{tmp_path}/closed:{tmp_path}/open:/usr/bin"}
    done = cluster.creel("run", "--", "tool", "a b", env=env)
    assert (done.stdout, done.stderr) == (f"{tmp_path}/open/tool a b\ny\n", "")
    blocked = cluster.creel("run", "--", "grep", "SigBlk", "/proc/self/status").stdout
    assert int(blocked.split()[1], 16) == 0
