"""SystemDS turns a matrix into a frame on Spark 3.5, which is why this runs apart from pytest."""

import importlib.metadata
from pathlib import Path

from local_cluster import QUICK_JVM, cluster

MODULES = "--add-modules=jdk.incubator.vector --add-opens=java.base/java.lang.ref=ALL-UNNAMED"
JVM = f"{QUICK_JVM} {MODULES}"


def main() -> None:
    jar = importlib.metadata.distribution("systemds").locate_file("systemds/SystemDS.jar")
    script = Path(__file__).parent / "jobs/frame.dml"
    program = [
        "--class",
        "org.apache.sysds.api.DMLScript",
        str(jar),
        "-f",
        str(script),
        "-exec",
        "spark",
        "-stats",
    ]
    settings = {
        "spark.executor.instances": 2,
        "spark.driver.memory": "1g",
        "spark.executor.memory": "1g",
        "spark.driver.extraJavaOptions": JVM,
        "spark.executor.extraJavaOptions": JVM,
    }
    with cluster(2, "3g", 4) as creel:
        job = creel.submit("systemds", program, settings)
        job.wait_for_output("SUM 7500.0")
        assert job.process.wait() == 0
        assert "sp_castdtf" in job.log.read_text()
        assert [each["state"] for each in creel.get("jobs")] == ["succeeded"]
        print("SystemDS ran as.frame as a Spark instruction")


if __name__ == "__main__":
    main()
