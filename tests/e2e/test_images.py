"""Jobs in container images, on real runc and a real registry."""

import base64
import io
import json
import os
import pty
import shutil
import signal
import socket
import subprocess
import tarfile
import threading
from pathlib import Path

import pytest

import creel
from harness import CREEL, Client, as_user, clean_environment, eventually
from images import host_layer, layer, libraries, registry, write_layout

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="running as other users needs root")
NODE = ("--memory=4g", "--cores=32")


@pytest.fixture(scope="module")
def base():
    return host_layer()


@pytest.fixture
def image(base, open_folder):
    return write_layout(open_folder / "image", [base, layer({"greeting": "hello"})], ["FROM=image"])


@pytest.fixture
def shared(daemons, open_folder):
    """A cluster whose node runs jobs as their users, and gives a client for each."""
    (open_folder / "data").mkdir(mode=0o777)
    (open_folder / "out").mkdir()
    (open_folder / "out").chmod(0o777)
    daemons.start_manager()
    mounts = f"--image-mount={open_folder}/data,{open_folder}/out:rw"
    daemons.add_agent("node", *NODE, mounts, within=open_folder)

    def client(user):
        token = daemons.creel("token", "create", user).stdout.strip()
        return Client(daemons.env | {"CREEL_TOKEN": token})

    return client


def sh(client, image, script, *flags, **options):
    return client.creel("run", "--image", image, *flags, "--", "sh", "-c", script, **options)


def refusal(client, image, *flags):
    done = sh(client, image, "echo ran", *flags, check=False)
    assert done.returncode != 0 and not done.stdout
    return done.stderr


def test_a_copy_sees_the_layers_and_its_own_files_and_ends_as_its_command_does(
    cluster, base, tmp_path
):
    lower = layer({"a/gone": "", "a/kept": "", "b/hidden": "", "c": "old"})
    upper = layer({"a/.wh.gone": "", "b/.wh..wh..opq": "", "b/new": "", "c": Path("/a/kept")})
    image = write_layout(tmp_path / "image", [base, lower, upper, upper], ["FROM=image", "A=1"])
    (tmp_path / "input").write_text("shipped\n")
    script = "echo /a/* /b/* $FROM $A $CREEL_INDEX ${CREEL_URL-none}; cat /c input; touch x /tmp/x"
    flags = ("--env", "A=2", "--file", tmp_path / "input")
    assert sh(cluster, image, script, *flags).stdout == "/a/kept /b/new image 2 0 none\nshipped\n"
    assert sh(cluster, image, "ls /tmp/x; exit 7", check=False).returncode == 7
    assert "signal 15" in sh(cluster, image, "kill $$", check=False).stderr
    missing = cluster.creel("run", "--image", image, "--", "python9", check=False)
    assert missing.returncode == 127 and "python9" in missing.stderr
    eventually(lambda: not list(cluster.dir.glob("node*/jobs/*")))


def test_an_image_that_umoci_built_runs(cluster, base, tmp_path):
    with tarfile.open(fileobj=io.BytesIO(base)) as archive:
        archive.extractall(tmp_path / "root", filter="tar")
    (tmp_path / "root/zz").write_text("odd")
    for words in ("init --layout image", "new --image image:a", "insert --image image:a root /"):
        cluster.run("umoci", *words.split(), cwd=tmp_path)
    assert sh(cluster, "oci:image", "cat /zz", cwd=tmp_path).stdout == "odd"


def test_limits_growth_and_stopping_work_inside(cluster, image):
    hog = "head -c 100M /dev/zero | tail -c 100M | head -c 1 >/dev/null"
    job = cluster.detach("--image", image, "--memory=64m", "--", "sh", "-c", hog)
    cluster.await_state(job, "failed")
    assert cluster.json("why", job)["reason"] == "killed-for-memory"
    sh(cluster, image, hog, "--memory=80m", "--retries=3")
    tidy = "trap 'echo bye; exit 0' TERM; echo up; sleep 600 & wait"
    job = cluster.detach("--image", image, "--", "sh", "-c", tidy)
    eventually(lambda: cluster.creel("logs", job).stdout)
    cluster.creel("kill", job)
    assert cluster.creel("logs", job).stdout == "up\nbye\n"


def test_exec_runs_inside_the_image_as_its_user_and_within_its_limits(shared, image):
    nobody = shared("nobody")
    job = nobody.detach("--image", image, "--memory=64m", "--", "sh", "-c", "echo up >x; sleep 600")
    nobody.await_state(job, "running")
    script = (
        "id -un; echo $FROM; cat /greeting x -; grep -c NoNewPrivs:.1 /proc/self/status; exit 3"
    )
    done = nobody.creel("exec", job, "--", "sh", "-c", script, input="in\n", check=False)
    assert (done.returncode, done.stdout) == (3, "nobody\nimage\nhelloup\nin\n1\n"), done.stderr
    ours, theirs = pty.openpty()
    on_terminal = [CREEL, "exec", job, "--", "sh", "-c", "[ -t 0 ] && echo $TERM"]
    subprocess.run(on_terminal, env=nobody.env | {"TERM": "vt52"}, stdin=theirs, stdout=theirs)
    assert os.read(ours, 100).strip() == b"vt52"
    nobody.creel("exec", job, "--", "sh", "-c", "head -c 99M /dev/zero | tail -c 99M", check=False)
    nobody.await_state(job, "failed")
    assert nobody.json("why", job)["reason"] == "killed-for-memory"


def test_a_container_outlives_its_agent(daemons, image):
    daemons.start()
    job = daemons.detach("--image", image, "--", "sh", "-c", "echo up; sleep 2; cat /greeting")
    daemons.await_output(job)
    daemons.stop("agent", signal.SIGKILL)
    daemons.start_agent()
    assert daemons.ending(job)["reason"] == "succeeded"
    assert daemons.creel("logs", job).stdout == "up\nhello"


def test_a_container_has_its_users_rights_and_only_the_allowed_mounts(shared, image, open_folder):
    nobody, data = shared("nobody"), open_folder / "data"
    for name in ("open", "closed/inner/file", "../secret"):
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        (data / name).write_text(name)
    (data / "closed").chmod(0o700)
    (data / "away").symlink_to(open_folder / "secret")
    script = "id -un; grep -E 'NoNewPrivs|CapBnd' /proc/self/status; cat /data/open; touch /out/x"
    seen = sh(nobody, image, script, f"--mount={data}:/data,{open_folder}/out:/out").stdout
    assert seen.split() == ["nobody", "CapBnd:", "0" * 16, "NoNewPrivs:", "1", "open"]
    assert (open_folder / "out/x").owner() == "nobody"

    other = shared("daemon").detach("--image", image, "--", "sh", "-c", "echo >own; sleep 600")
    (theirs,) = eventually(lambda: list(open_folder.glob(f"node/jobs/{other}/*/own")))
    on_host = nobody.detach("--scratch", "--", "sleep", "600")
    nobody.await_state(on_host, "running")
    secret = open_folder / "secret"
    for path in (theirs, secret, f"/proc/*/root{secret}", "/data/away", "/data/closed/inner/file"):
        done = sh(nobody, image, f"cat {path}", f"--mount={data}:/data", check=False)
        assert (done.returncode, done.stdout) == (1, ""), path
    for mount, cause in {
        secret: "--image-mount",
        f"{data}/away:/x": "--image-mount",
        f"{data}/closed/inner:/x": "nobody cannot reach it",
        f"{data}:/x:rw": "only for reading",
        f"{open_folder}/out:/a,{data}:/a/b": "inside the writable mount /a",
        f"{data}:/proc/x": "needs /proc/x for itself",
    }.items():
        assert cause in refusal(nobody, image, f"--mount={mount}")
    (open_folder / "image").chmod(0o700)
    assert "nobody cannot read" in refusal(nobody, image)


def test_a_bad_image_is_refused_with_its_cause(cluster, base, tmp_path):
    outside = tmp_path / "outside"
    for number, entries in enumerate(
        [
            {"../" * 12 + str(outside): "lost"},
            {"link": tmp_path, "link/outside": "lost"},
            {"link": Path("../../..")},
        ]
    ):
        image = write_layout(tmp_path / str(number), [base, layer(entries)])
        assert "outside the layer" in refusal(cluster, image)
    assert not outside.exists()
    foreign = write_layout(tmp_path / "foreign", [base], architecture="s390x")
    assert "wrong architecture: it is built for linux/s390x" in refusal(cluster, foreign)
    assert "no tag `v2`; it has: v1" in refusal(cluster, foreign.replace(":v1", ":v2"))
    assert "not an image's reference" in refusal(cluster, "127.0.0.1:1/Capital:x y")
    damaged = write_layout(tmp_path / "damaged", [layer({"a": "b" * 9000})])
    blob = min((tmp_path / "damaged/blobs/sha256").iterdir(), key=lambda it: it.stat().st_size)
    blob.write_bytes(blob.read_bytes()[::-1])
    assert f"{blob.name} is damaged" in refusal(cluster, damaged)


def test_twenty_copies_pull_once_and_later_jobs_go_where_the_image_is(daemons, image, tmp_path):
    daemons.start_manager()
    with registry(tmp_path / "registry") as served:
        daemons.add_agent("plain", *NODE, "--no-images", "--host=plain.invalid")
        reference = served.push(image, "team/etl:v1", "--dest-compress-format=zstd")
        assert "no node runs images" in refusal(daemons, reference)
        daemons.add_agent("warm", *NODE, "--host=warm.invalid", f"--image-registry={served.host}")
        done = sh(daemons, reference, "cat /greeting", "--count=20", "--memory=64m")
        assert done.stdout.count("hello") == 20
        assert "has no such image" in refusal(daemons, f"{served.host}/team/etl:v2")
        assert "--image-registry" in refusal(daemons, "127.0.0.1:1/team/etl:v1")
        # The smaller node is the tighter fit, and would be chosen.
        daemons.add_agent("cold", "--memory=1g", "--cores=1", "--host=cold.invalid")
        job = daemons.detach("--image", reference, "--", "true")
        assert [it["node"] for it in daemons.await_state(job, "succeeded")["history"]] == ["warm"]
        downloads = served.downloads("team/etl")
        assert len(downloads) == len(set(downloads)) == 3


def test_a_tag_that_moves_does_not_move_under_a_job(daemons, base, image, tmp_path):
    daemons.start_manager()
    daemons.add_agent("first", *NODE)
    with registry(tmp_path / "registry") as served:
        reference = served.push(image, "etl:latest")
        script = "cat /greeting; [ $CREEL_INDEX = 1 ] || sleep 600"
        job = daemons.detach(
            "--image", reference, "--count=2", "--cores=32", "--", "sh", "-c", script
        )
        daemons.await_output(job)
        served.push(write_layout(tmp_path / "new", [base, layer({"greeting": "new"})]), "etl")
        daemons.stop("manager")
        daemons.start_manager()
        daemons.add_agent("second", *NODE)
        eventually(lambda: daemons.creel("logs", job).stdout.count("hello") == 2)
        assert daemons.job(job)["image"]["digest"].startswith("sha256:")
        assert sh(daemons, reference, "cat /greeting").stdout == "new"


def test_one_users_private_image_is_not_anothers(shared, image, open_folder):
    def log_in(user, host, password):
        folder = open_folder / f"{user}-{password}"
        folder.mkdir(mode=0o700)
        shutil.chown(folder, user)
        auth = base64.b64encode(f"ann:{password}".encode()).decode()
        (folder / "config.json").write_text(json.dumps({"auths": {host: {"auth": auth}}}))
        return f"--env=DOCKER_CONFIG={folder}"

    owner, other = shared("nobody"), shared("daemon")
    with registry(open_folder / "registry", private=True) as served:
        reference = served.push(image, "private:v1")
        login = log_in("nobody", served.host, "opensesame")
        assert sh(owner, reference, "cat /greeting", login).stdout == "hello"
        digest = owner.job(owner.json("jobs")[0]["id"])["image"]["digest"]
        for name in (reference, f"{served.host}/private@{digest}"):
            assert "found none in" in refusal(other, name, login)
        wrong = log_in("daemon", served.host, "guess")
        assert "refused the login of ann" in refusal(other, reference, wrong)
    assert "cannot reach the registry" in refusal(owner, reference, login)


def test_why_shows_a_pull_that_is_under_way(cluster, base, tmp_path):
    """A relay passes on the first 3 MB of the registry's answers, and then waits."""
    image = write_layout(tmp_path / "image", [layer({"big": os.urandom(8 << 20)}), base])
    go_on = threading.Event()

    def pass_on(source, target, budget):
        while data := source.recv(1 << 16):
            budget -= len(data)
            if budget < 0:
                go_on.wait()
            target.sendall(data)

    def relay(listener, port):
        while True:
            near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            for ends in ((near, far), (far, near)):
                threading.Thread(target=pass_on, args=(*ends, 3 << 20), daemon=True).start()

    with registry(tmp_path / "registry") as served:
        served.push(image, "big:v1")
        listener = socket.create_server(("127.0.0.1", 0))
        port = int(served.host.split(":")[1])
        threading.Thread(target=relay, args=(listener, port), daemon=True).start()
        reference = f"127.0.0.1:{listener.getsockname()[1]}/big:v1"
        job = cluster.detach("--image", reference, "--", "true")
        why = eventually(
            lambda: (it := cluster.json("why", job))["reason"] == "pulling-image" and it
        )
        assert f"pulling and unpacking {reference}, and has" in why["message"]
        go_on.set()
        cluster.await_state(job, "succeeded")


def test_a_full_disk_is_named(daemons, base, tmp_path):
    image = write_layout(tmp_path / "image", [base, layer({"big": bytes(40 << 20)})])
    daemons.node.mkdir()
    small = f'mount -t tmpfs -o size=32m tmpfs {daemons.node} && exec "$@"'
    daemons.start_manager()
    daemons.start_agent(prefix=("unshare", "--mount", "sh", "-c", small, "-"))
    job = daemons.detach("--image", image, "--", "true")
    eventually(lambda: f"{daemons.node} is full" in daemons.creel("why", job).stdout)


@pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="it needs an NVIDIA GPU")
def test_a_container_sees_a_gpu_only_if_it_is_granted_one(cluster, open_folder):
    # The driver's programs need these of the image.
    needed = [Path(it) for it in libraries([shutil.which("nvidia-smi")])]
    image = write_layout(open_folder / "image", [host_layer(needed)])
    seen = sh(cluster, image, "echo $CUDA_VISIBLE_DEVICES; nvidia-smi -L", "--gpus=1").stdout
    assert seen.splitlines()[0] and "GPU 0: NVIDIA" in seen
    assert sh(cluster, image, "echo /dev/nvidia*").stdout == "/dev/nvidia*\n"


def test_an_ordinary_users_own_cluster_runs_images(base, open_folder):
    layers = [base, layer({"a/old": ""}), layer({"a/.wh..wh..opq": "", "a/new": ""})]
    image, home = write_layout(open_folder / "image", layers), open_folder / "home"
    home.mkdir()
    shutil.chown(home, "nobody")
    creel = shutil.copy(CREEL, open_folder)
    user = Client(clean_environment(home) | {"HOME": str(home), "PATH": "/usr/bin:/bin"}, as_user())
    script = f"""{creel} run --image {image} -- id -un && {creel} run --image {image} --detach \\
        -- sleep 600 >/dev/null && {creel} exec 2 -- ls /a"""
    done = user.run(creel, "up", "--dir", home / "cluster", "--", "sh", "-c", script, cwd=home)
    assert done.stdout == "nobody\nnew\n"


def test_python_submits_into_an_image_which_the_job_then_names(shared, image, open_folder):
    nobody = shared("nobody")
    (open_folder / "data/word").write_text("mounted")
    client = creel.Client(nobody.env["CREEL_URL"], token=nobody.env["CREEL_TOKEN"])
    script = "cat /greeting /data/word; echo $PYTEST_CURRENT_TEST"
    job = client.submit(["sh", "-c", script], image=image, mounts=[f"{open_folder}/data:/data"])
    assert job.wait().output() == "hellomounted\n"
    assert f"Image: {image} (sha256:" in nobody.creel("job", "1").stdout
