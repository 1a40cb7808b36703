"""Tasks that succeed, fail, lose their worker, are stopped, and time out."""

import os
from datetime import timedelta

from airflow.sdk import DAG

from creel.airflow import CreelOperator

FOLDER = os.environ["AIRFLOW_HOME"]


def script(text):
    return ["sh", "-c", text]


with DAG("nightly", default_args={"conn_id": "creel", "retry_delay": timedelta(seconds=1)}):
    greet = CreelOperator(
        task_id="greet",
        command=script("echo hello from $RUN, copy $CREEL_INDEX, secret=$AIRFLOW_HOME."),
        count=2,
        env={"RUN": "{{ run_id }}"},
    )
    wait = f"echo begun; until [ -e {FOLDER}/go ]; do sleep 0.1; done; echo finished"
    greet >> CreelOperator(task_id="survive", command=script(wait), retries=1)
    CreelOperator(task_id="fail", command=script("exit 3"), retries=1)
    CreelOperator(task_id="stop", command=["sleep", "3000"])
    CreelOperator(
        task_id="late", command=["sleep", "3000"], execution_timeout=timedelta(seconds=15)
    )
