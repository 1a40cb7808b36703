# `make demo` and `make test` install what they need into .cache/. Slower suites are in make/.
VENV ?= .cache/venv
BIN := $(abspath $(VENV))/bin
TOOLS := $(VENV)/.tools
SPARK := $(VENV)/.spark
ENGINES := $(VENV)/.engines
RELEASE := target/release/creel
PYTEST := PATH="$(BIN):$$PATH" $(BIN)/pytest
PYTHON_SOURCE = $(shell git ls-files '*.py' ':!:tests/*' ':!:*/test_*.py' ':!:*/conftest.py')

.PHONY: build demo test lint unit e2e test-slow java rust etcd kdc debug

build: rust
	cargo build --release --locked

# Spark does the work, so an optimised build would only keep a newcomer waiting.
demo: rust $(SPARK) java
	cargo build --locked -p creel
	PATH="$(BIN):$(abspath target/debug):$$PATH" creel up --nodes 2 --memory 3g --cores 2 -- examples/demo.sh

test: lint unit e2e

lint: rust $(TOOLS)
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --all-features --locked -- -D warnings
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(PYTHON_SOURCE)
	$(BIN)/shellcheck -x .ci/run $(shell git ls-files '*.sh')

unit: rust etcd java
	cargo test --workspace --all-features --locked

# With the tests, so that both share one build of every dependency.
debug: rust
	cargo build --workspace --tests --bins --all-features --locked

e2e: debug $(TOOLS) java etcd kdc
	$(PYTEST) tests/e2e -m "not slow"

# Other engines and versions: a jar job, XGBoost, Spark 3.5.
test-slow: debug $(TOOLS) $(ENGINES) .cache/spark35/.spark java
	$(PYTEST) tests/e2e -m slow

rust:
	@command -v cargo >/dev/null || { echo "Install Rust 1.95 or newer with rustup, then try again."; exit 1; }

etcd:
	@command -v etcd >/dev/null || scripts/install.sh etcd-server "etcd"

kdc:
	@PATH="$$PATH:/usr/sbin"; for tool in krb5kdc kadmin.local kinit curl openssl; do command -v $$tool >/dev/null \
	  || scripts/install.sh "krb5-kdc krb5-admin-server krb5-user curl openssl" "MIT Kerberos with its KDC, curl and openssl" || exit; done

java:
	@command -v javac >/dev/null || scripts/install.sh default-jdk-headless "a JDK, version 17 or 21"

$(VENV)/pyvenv.cfg:
	@python3 -c 'import ensurepip' 2>/dev/null || scripts/install.sh python3-venv "Python 3.10 or newer, with venv"
	python3 -m venv $(VENV)

$(SPARK): examples/requirements.txt | $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet -r $<
	touch $@

$(TOOLS): tests/requirements.txt $(SPARK)
	$(BIN)/pip install --quiet -r $<
	touch $@

$(ENGINES): tests/requirements-engines.txt $(SPARK)
	$(BIN)/pip install --quiet -r $<
	touch $@

.cache/spark35/.spark: | $(VENV)/pyvenv.cfg
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet pyspark==3.5.10
	touch $@

include $(wildcard make/*.mk)
