"""The Python client, against real clusters and against the API's own description."""

import ast
import json
import os
import re
import shutil
import signal
import sys
import typing
from datetime import timedelta
from unittest import mock

import pytest

import creel
from creel import request, shapes, units
from creel.connection import Connection
from harness import REPO, clean_environment, eventually, processes_mentioning

EVERY_OPTION = {
    "name": "all", "queue": "default", "memory": "0.25GiB", "cores": 0.5, "gpus": 0, "gang": False,
    "resources": {}, "priority": 2, "time_limit": "1h 30m", "preemptible": True, "spread": True,
    "label": "ssd", "hosts": ["a"], "retries": 1, "growth": False, "right_size": False,
    "end_stalls": True, "stall_after": timedelta(minutes=1), "after": [], "after_any": [],
    "max_running": 1, "key": "k", "rerun_failed": True, "webhook": "http://127.0.0.1:1/",
    "webhook_on": "failure", "env": {"A": "b"}, "directory": "/", "scratch": True,
    "image": "oci:/image:v1", "mounts": ["/data"],
}  # fmt: skip


@pytest.fixture
def environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(os.environ, clean_environment(tmp_path), clear=True):
        yield


@pytest.fixture
def client(cluster, environment):
    return creel.Client(cluster.url)


def test_a_job_is_waited_for_read_explained_changed_and_killed(client, capsys):
    job = client.submit(["sh", "-c", "echo $WORD; sleep 600"], env={"WORD": "é"}, memory="64m")
    assert next(job.logs(follow=True)).text == "é\n"
    later = client.submit(["true"], after=job).update(priority=4, time_limit="2m")
    assert (later.info()["priority"], later.info()["time_limit_ms"]) == (4, 120_000)
    assert later.pause().why()["reason"] == "paused"
    with pytest.raises(TimeoutError, match="waits for job 1"):
        later.resume().wait(1.5, progress=True)
    assert "job 2 (true), 1s: It waits for job 1" in capsys.readouterr().err
    assert job.kill().state == "killed"
    with pytest.raises(creel.JobFailed, match="creel rerun 1 --dependents") as failure:
        later.wait()
    assert failure.value.reason == "dependency-failed"
    with pytest.raises(creel.Refused) as refusal:
        client.submit(["true"], memory="1t")
    assert refusal.value.code == "larger-than-any-node"
    assert [it.id for it in client.jobs(state="killed")] == [client.job(1).id]


def test_map_passes_items_as_text_and_reruns_the_failed_ones(client, tmp_path):
    items = ["a b", "$(touch x)", "'", "-n", ""]
    sweep = client.map(["printf", "<%s>\n", "{}"], items, max_running=2).wait()
    assert sorted(sweep.output().splitlines()) == sorted(f"<{item}>" for item in items)
    script = "test $0 -lt 7 -o -e mended && echo $0"
    options = {"key": "sweep", "rerun_failed": True}
    sweep = client.map(["sh", "-c", script], range(5, 9), **options).wait(check=False)
    assert (sweep.failed_indices, sweep.progress["succeeded"]) == ([7, 8], 2)
    (tmp_path / "mended").touch()
    again = client.map(["sh", "-c", script], range(5, 9), **options).wait()
    assert sorted(again.output().split()) == ["7", "8"]
    assert client.map(["sh", "-c", script], range(5, 9), **options).id == again.id


def test_a_stream_goes_on_across_a_crash_without_repeating(cluster, client, tmp_path):
    script = "echo one; printf t; until [ -e go ]; do sleep 0.05; done; echo wo"
    lines = (it.text for it in client.submit(["sh", "-c", script]).logs(follow=True))
    assert next(lines) == "one\n"
    os.kill(cluster.manager_pid(), signal.SIGKILL)
    (tmp_path / "go").touch()
    assert list(lines) == ["two\n"]
    assert client.submit(["true"]).wait().id == "2"


def test_slips_are_named():
    client = creel.Client("http://127.0.0.1:1", token="")
    for error, cause, command, options in [
        (TypeError, "list of words", "echo hello", {}),
        (TypeError, "no option 'memroy'", ["true"], {"memroy": "1g"}),
        (ValueError, "with a unit", ["true"], {"memory": 512}),
        (ValueError, "with a unit", ["true"], {"time_limit": 90}),
        (ValueError, "without key", ["true"], {"rerun_failed": True}),
        (creel.Unreachable, "creel up", ["true"], {}),
    ]:
        with pytest.raises(error, match=cause):
            client.submit(command, **options)
    assert units.read_indices(units.write_indices([9, 3, 7, 8, 3])) == [3, 7, 8, 9]


def test_it_finds_manager_and_token_as_the_command_does(daemons, environment):
    daemons.start_manager()
    token = daemons.creel("token", "create", "ada").stdout
    daemons.creel("login", input=token)
    assert creel.Client().submit(["true"]).info()["user"] == "ada"
    os.environ["CREEL_URL"] = f"http://127.0.0.1:1,{daemons.url}"
    assert creel.Client().submit(["true"]).info()["user"] != "ada"
    os.environ["CREEL_TOKEN"] = token
    assert creel.Client().submit(["true"]).info()["user"] == "ada"


def test_it_trusts_the_authority_in_its_token_and_no_other(shell, tmp_path):
    """A manager has an authority only beyond loopback, so it gets a network of its own."""
    alone = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("ip") or shell.run(*alone, "true", check=False).returncode:
        pytest.skip("no network namespace can be made here")
    script = """ip link set lo up
        creel manager --bind 0.0.0.0 --host localhost & trap 'kill $!' EXIT
        until token=$(creel token create ada); do sleep 0.1; done
        export CREEL_URL=https://localhost:8088
        CREEL_TOKEN=$token python -c "$0"; CREEL_TOKEN=${token%.*} python -c "$0"; true"""
    code = "import creel; print(creel.Client().submit(['true']).info()['user'])"
    env = shell.env | {"PYTHONPATH": str(REPO / "python")}
    done = shell.run(*alone, "sh", "-c", script, code, env=env, timeout=120)
    assert done.stdout == "ada\n" and "is not trusted" in done.stderr


def test_a_local_cluster_leaves_nothing_running(environment, tmp_path):
    with creel.local_cluster(2, memory="1g", cores=1, dir=tmp_path / "local") as client:
        conf = client.submit(["printenv", "HADOOP_CONF_DIR"]).wait().output()
        assert conf.startswith(str(tmp_path / "local"))
        client.submit(["sleep", "600"])
    eventually(lambda: not processes_mentioning(tmp_path / "local"))


def test_the_manuals_example_prints_what_it_says(environment, capsys):
    manual = (REPO / "docs/python.md").read_text()
    code, printed = re.findall(r"^```\w+\n(.*?)^```", manual, re.MULTILINE | re.DOTALL)[:2]
    exec(code)
    assert capsys.readouterr().out == printed


def test_it_keeps_to_the_openapi_document(cluster, client, monkeypatch):
    document = Connection(client._connection.login, 0).call("GET", "/openapi.json")
    schemas = document["components"]["schemas"]

    def resolve(schema):
        """The schema's choices, without references and with inherited properties."""
        if "$ref" in schema:
            return resolve(schemas[schema["$ref"].rpartition("/")[2]])
        if "allOf" in schema:
            parts = [resolve(part)[0]["properties"] for part in schema["allOf"]]
            return [{"type": "object", "properties": {k: v for it in parts for k, v in it.items()}}]
        if "oneOf" in schema:
            return [choice for part in schema["oneOf"] for choice in resolve(part)]
        kinds = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        return [schema | {"type": kind} for kind in kinds]

    names = {str: "string", int: "integer", bool: "boolean", type(None): "null"}

    def check_type(hint, schema, where):
        """Every answer that the schema allows is one that the hint allows."""
        is_union = typing.get_origin(hint) in (typing.Union, type(int | None))
        hints = typing.get_args(hint) if is_union else [hint]
        for choice in resolve(schema):
            if "enum" in choice:
                assert set(choice["enum"]) == set(typing.get_args(hints[0])), where
            elif choice["type"] == "array":
                check_type(typing.get_args(hints[0])[0], choice["items"], where)
            elif choice["type"] == "object":
                for name, field in typing.get_type_hints(hints[0]).items():
                    check_type(field, choice["properties"][name], f"{where}.{name}")
            else:
                assert choice["type"] in [names.get(it) for it in hints], where

    def check_value(value, schema, where):
        kind = {dict: "object", list: "array", **names}[type(value)]
        [choice] = [it for it in resolve(schema) if it["type"] == kind] or pytest.fail(where)
        for item in value if kind == "array" else []:
            check_value(item, choice["items"], where)
        for name, field in value.items() if kind == "object" else []:
            inner = choice.get("additionalProperties") or choice["properties"][name]
            check_value(field, inner, f"{where}.{name}")

    for hint, name in [
        (creel.JobInfo, "SizedJob"),
        (creel.JobDetail, "JobDetail"),
        (creel.Why, "Why"),
    ]:
        check_type(hint, schemas[name], name)

    called, real = set(), Connection.call

    def checked(self, method, route, job="", **how):
        operation = document["paths"][f"/api/v1{route}"][method.lower()]
        assert set(how.get("query", {})) <= {it["name"] for it in operation.get("parameters", [])}
        if "body" in how:
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            check_value(json.loads(json.dumps(how["body"])), schema, route)
        called.add((method, route))
        return real(self, method, route, job, **how)

    monkeypatch.setattr(Connection, "call", checked)
    assert EVERY_OPTION.keys() == shapes.JobOptions.__annotations__.keys()
    body = request.submission(["true"], 1, "3", EVERY_OPTION, {})
    check_value(body, schemas["Submission"], "Submission")
    job = client.submit(["sleep", "600"], key="k").update(priority=1).pause().resume().kill()
    job.rerun(memory="1g", cores=1, time_limit="1m").why()
    assert [client.find("k").id, client.job(2).id, client.find("other")] == ["2", "2", None]
    assert len(client.jobs(state="killed", user=job.info()["user"], limit=5)) == 1
    sources = [ast.parse(file.read_text()) for file in (REPO / "python/creel").glob("*.py")]
    calls = [it for source in sources for it in ast.walk(source) if isinstance(it, ast.Call)]
    written = {tuple(getattr(it, "value", None) for it in call.args[:2]) for call in calls}
    assert called == {
        it
        for it in written
        if it[:1] in [("GET",), ("POST",), ("PATCH",)] and isinstance(it[-1], str)
    }


@pytest.mark.slow
@pytest.mark.timeout(1500)
def test_the_example_pipeline_is_mended_without_repeating_a_success(shell, tmp_path):
    examples, work = shutil.copytree(REPO / "examples", tmp_path / "examples"), tmp_path / "work"
    steps = examples / "jobs/sales.py"
    logged = "    print(step, *rest, file=open(f'{folder}/ledger', 'a'))\n"
    sound = steps.read_text() + logged
    steps.write_text(sound.replace("    files = ", "    assert int(shop) % 50 != 7\n    files = "))
    command = [sys.executable, examples / "pipeline.py", work]
    how = {"env": shell.env | {"PYTHONPATH": str(REPO / "python")}, "timeout": 1200}
    broken = shell.run(*command, check=False, **how)
    assert broken.returncode == 1 and "failed copies are 7,57,107,157" in broken.stderr, broken
    steps.write_text(sound)
    assert "Of 200 shops, 199 grows fastest: by 59.7" in shell.run(*command, **how).stdout
    ran = (work / "ledger").read_text().splitlines()
    assert sorted(ran) == sorted(["ingest", "table", *(f"fit {it}" for it in range(200)), "report"])
    assert {*ran[-5:]} == {"fit 7", "fit 57", "fit 107", "fit 157", "report"}
