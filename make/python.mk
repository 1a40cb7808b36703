# The Python client under real Airflow, its example, and what dependencies cost.
.PHONY: test-airflow example-pipeline bench-dependencies

AIRFLOW := .cache/airflow
WITH_CLIENT := PYTHONPATH=python PATH="$(BIN):$(abspath target/release):$$PATH"

test-airflow: debug $(TOOLS) $(AIRFLOW)/.ready ## Run DAGs on Airflow's own scheduler, with a worker killed and a task stopped
	CREEL_AIRFLOW=$(abspath $(AIRFLOW))/bin/airflow $(PYTEST) tests/dags

example-pipeline: build $(ENGINES) java ## Ingest, Spark SQL, a sweep and a report; a second run repeats nothing
	$(WITH_CLIENT) $(BIN)/python examples/pipeline.py target/pipeline

bench-dependencies: build ## A chain of 1,000 jobs and a fan-in of 10,000, across a crash
	PYTHONPATH=python python3 bench/dependencies.py $(RELEASE)

$(AIRFLOW)/.ready: tests/requirements-airflow.txt | $(VENV)/pyvenv.cfg
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $<
	touch $@
