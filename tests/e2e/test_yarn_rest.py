"""YARN's REST API and log links, through the client from PyPI."""

import time

import pytest
import requests
from yarn_api_client import ResourceManager
from yarn_api_client.errors import APIError

from harness import eventually


@pytest.fixture
def yarn(cluster):
    return ResourceManager([cluster.url])


def submit(yarn, command, **more):
    job = yarn.cluster_new_application().data["application-id"]
    launch = {"commands": {"command": command}} | more.pop("launch", {})
    size = {"memory": "256", "vCores": 1}
    body = {"application-id": job, "am-container-spec": launch, "resource": size} | more
    yarn.cluster_submit_application(body)
    return job


def names(yarn, **filters):
    return [app["name"] for app in yarn.cluster_applications(**filters).data["apps"].get("app", [])]


def test_lists_inspects_and_kills_native_and_yarn_jobs(cluster, yarn):
    cluster.creel("run", "--name", "done", "--", "true")
    between = int(time.time() * 1000)
    native = cluster.detach("--name", "native", "--", "sleep", "600")
    tagged = {"application-name": "script", "application-tags": {"tag": ["Red"]}}
    script = submit(yarn, "sleep 600", **tagged)
    eventually(lambda: cluster.charged_mb() == 768)

    assert names(yarn) == ["done", "native", "script"]
    assert names(yarn, states=["RUNNING", "ACCEPTED"]) == ["native", "script"]
    assert names(yarn, final_status="SUCCEEDED") == ["done"]
    assert names(yarn, application_types=["native"], limit=1) == ["done"]
    assert names(yarn, application_tags=["red"]) == ["script"]
    assert names(yarn, started_time_begin=between) == ["native", "script"]
    assert names(yarn, user="nobody") == []
    metrics = yarn.cluster_metrics().data["clusterMetrics"]
    assert (metrics["allocatedMB"], metrics["totalMB"], metrics["activeNodes"]) == (768, 4096, 2)
    assert yarn.cluster_scheduler_queue("default")["numApplications"] == 2
    nodes = yarn.cluster_nodes().data["nodes"]["node"]
    assert sum(yarn.cluster_node(it["id"]).data["node"]["usedMemoryMB"] for it in nodes) == 768
    assert yarn.cluster_application(script).data["app"]["allocatedMB"] == 256
    assert yarn.cluster_change_application_priority(script, 4).data == {"priority": 4}

    for app in yarn.cluster_applications(states=["RUNNING", "ACCEPTED"]).data["apps"]["app"]:
        yarn.cluster_application_kill(app["id"])
        assert yarn.cluster_application_state(app["id"]).data == {"state": "KILLED"}
    assert cluster.job(native)["state"] == cluster.job(script)["state"] == "killed"
    with pytest.raises(APIError, match="404"):
        yarn.cluster_application("application_1_1")


def test_a_submitted_file_reaches_the_master_and_its_log_link_works(cluster, yarn, tmp_path):
    shipped = tmp_path / "a note"
    shipped.write_text("<b>shipped</b>\n")
    resource = {"resource": shipped.as_uri(), "type": "FILE", "visibility": "APPLICATION"}
    resource |= {"size": 15, "timestamp": shipped.stat().st_mtime_ns // 1_000_000}
    launch = {
        "local-resources": {"entry": [{"key": "note", "value": resource}]},
        "environment": {"entry": {"key": "WORD", "value": "hello"}},
    }
    job = submit(yarn, "(echo $WORD; cat note) > <LOG_DIR>/stdout", launch=launch)
    cluster.creel("wait", job, check=False)
    link = yarn.cluster_application(job).data["app"]["amContainerLogs"]
    page = requests.get(f"{link}/stdout?start=-4096")
    assert page.text == "hello\n<b>shipped</b>\n"
    assert page.headers["Content-Type"].startswith("text/plain")
    assert requests.get(f"{link}/stdout?start=-5").text == "</b>\n"
    assert requests.get(f"{link}/stdout?start=10").text == "hipped</b>\n"
    assert "==> stdout <==\nhello" in requests.get(link).text


def test_another_user_may_look_but_not_touch(cluster, yarn):
    job = submit(yarn, "sleep 600")
    token = cluster.creel("token", "create", "visitor").stdout.strip()
    visitor = requests.Session()
    visitor.headers["Authorization"] = f"Bearer {token}"
    app = f"{cluster.url}/ws/v1/cluster/apps/{job}"
    link = eventually(lambda: visitor.get(app).json()["app"].get("amContainerLogs"))
    for field, value in [("state", "KILLED"), ("queue", "default"), ("priority", 9)]:
        assert visitor.put(f"{app}/{field}", json={field: value}).status_code == 403
    assert visitor.get(cluster.url + link[link.index("/node/") :]).status_code == 403
    assert visitor.get(f"{cluster.url}/proxy/{job}/").status_code == 403
    assert requests.get(app, headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert cluster.job(job)["state"] == "running"


def test_bad_requests_name_their_cause(cluster):
    base = f"{cluster.url}/ws/v1"
    for answer, status, cause in [
        (requests.get(f"{base}/cluster/apps?states=asleep"), 400, "`asleep`"),
        (requests.get(f"{base}/cluster/apps?limit=0"), 400, "`limit`"),
        (requests.post(f"{base}/cluster/apps", data="<xml/>"), 400, "JSON"),
        (requests.get(f"{base}/timeline/YARN_APPLICATION"), 404, "timeline service"),
    ]:
        assert answer.status_code == status
        assert cause in answer.json()["RemoteException"]["message"]


def test_a_job_whose_image_cannot_be_had_is_not_run_on_the_host(cluster, yarn, tmp_path):
    variables = {"TYPE": "docker", "DOCKER_IMAGE": f"oci:{tmp_path}/none"}
    entries = [{"key": f"YARN_CONTAINER_RUNTIME_{k}", "value": v} for k, v in variables.items()]
    job = submit(yarn, f"touch {tmp_path}/ran", launch={"environment": {"entry": entries}})
    cluster.await_state(job, "failed")
    assert "none/index.json" in cluster.json("why", job)["message"]
    assert not (tmp_path / "ran").exists()
