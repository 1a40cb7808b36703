"""Times `creel doctor` beside Spark's history server on one event log, in CPU seconds, and
measures the doctor's memory on that log repeated to 5 GB."""

import argparse
import json
import os
import re
import resource
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyspark

SPARK_BIN = Path(pyspark.__file__).parent / "bin"
JOB = """
from pyspark.sql import SparkSession
spark = SparkSession.builder.getOrCreate()
for _ in range(5):
    spark.range(10**6, numPartitions=2000).selectExpr("sum(id % 7)").collect()
"""


def write_log(folder: Path) -> Path:
    """Has Spark write a plain log of 10,000 tasks."""
    (folder / "job.py").write_text(JOB)
    logs = folder / "written"
    logs.mkdir()
    settings = ["enabled=true", f"dir={logs}", "compress=false", "rolling.enabled=false"]
    flags = [f"--conf=spark.eventLog.{setting}" for setting in settings]
    command = [SPARK_BIN / "spark-submit", "--master=local[2]", *flags, folder / "job.py"]
    subprocess.run([str(word) for word in command], check=True, capture_output=True)
    return next(logs.glob("local-*"))


def cpu_seconds(usage: resource.struct_rusage) -> float:
    return usage.ru_utime + usage.ru_stime


def doctor(creel: str, path: str, pieces: Iterable[bytes] = ()) -> tuple[Any, float, int]:
    """The report, the CPU seconds, and the peak resident MB while it was fed `pieces`."""
    pipe = subprocess.PIPE
    with subprocess.Popen([creel, "doctor", "--json", path], stdin=pipe, stdout=pipe) as process:
        assert process.stdin and process.stdout
        peak_kb = 0
        for piece in pieces:
            process.stdin.write(piece)
            # The kernel's own maximum would count the Python process that forked it.
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kb = int(status.split("VmHWM:")[1].split()[0])
        process.stdin.close()
        report = json.load(process.stdout)
        return report, cpu_seconds(os.wait4(process.pid, 0)[2]), peak_kb >> 10


def repeated(log: bytes, size: int) -> Iterator[bytes]:
    """The log again and again, each time with stages and tasks of its own."""
    parts = re.split(rb'((?<="Stage ID":)[0-9]+|(?<="Task ID":)[0-9]+)', log)
    numbers = [int(number) for number in parts[1::2]]
    stride = max(numbers) + 1
    for copy in range(size // len(log) + 1):
        parts[1::2] = [b"%d" % (number + copy * stride) for number in numbers]
        yield b"".join(parts)


def history_server_seconds(log: Path, app_id: str, folder: Path) -> float:
    """The CPU that a server, already up and listing the log, spends on replaying it."""
    served = folder / "served"
    served.mkdir()
    (served / app_id).write_bytes(log.read_bytes())
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"-Dspark.history.fs.logDirectory={served} -Dspark.history.ui.port={port}"
    server = subprocess.Popen(
        [SPARK_BIN / "spark-class", "org.apache.spark.deploy.history.HistoryServer"],
        env={**os.environ, "SPARK_HISTORY_OPTS": options},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )

    def get(path: str) -> Any:
        url = f"http://127.0.0.1:{port}/api/v1/applications{path}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
            return json.load(reply)

    def listing() -> Any:
        try:
            return get("")
        except OSError:
            return None

    def used() -> float:
        fields = Path(f"/proc/{server.pid}/stat").read_text().rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    try:
        while not listing():
            if server.poll() is not None:
                sys.exit("the history server did not start")
            time.sleep(1)
        before = used()
        assert get(f"/{app_id}/executors")
        return used() - before
    finally:
        server.terminate()
        server.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("creel", help="a release build")
    parser.add_argument("log", nargs="?", type=Path, help="a plain event log of a finished job")
    arguments = parser.parse_args()
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    with tempfile.TemporaryDirectory() as folder:
        path = arguments.log or write_log(Path(folder))
        log = path.read_bytes()
        runs = sorted(
            (doctor(arguments.creel, str(path)) for _ in range(5)), key=lambda run: run[1]
        )
        report, seconds, _ = runs[2]
        peer = history_server_seconds(path, report["app"]["id"], Path(folder))
    megabytes = len(log) / 1e6
    print(f"{megabytes:.0f} MB, {report['app']['tasks_ended']} tasks")
    print(f"doctor          {seconds:7.3f} s  {megabytes / seconds:.0f} MB/s (median of 5)")
    print(f"history server  {peer:7.3f} s  {peer / seconds:.0f} times as long")
    report, seconds, peak = doctor(arguments.creel, "-", repeated(log, 5 * 10**9))
    print(f"5 GB, {report['app']['tasks_ended']} tasks: {seconds:.1f} s, {peak} MB resident")


if __name__ == "__main__":
    main()
