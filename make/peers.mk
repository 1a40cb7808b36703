# Creel beside YARN, HyperQueue, Slurm, Nomad and Spark standalone. docs/figures.md has the method.
.PHONY: bench-peers

PEERS := $(VENV)/.peers
NOMAD := .cache/peers/nomad/bin/nomad
# Slurm cannot look up even a number while 127.0.0.1 is the only address.
WITH_ADDRESS := sh -c 'ip address add 127.0.0.2/8 dev lo && exec "$$@"' -

# As root, for Slurm and for control groups. PARTS="churn tasks" picks some of the measurements,
# and HQ=/path/to/hq adds HyperQueue's own binary, which no package has. LOAD is as in sim.mk.
bench-peers: build $(PEERS) $(HADOOP) $(NOMAD) java
	@command -v slurmrestd >/dev/null && command -v ip >/dev/null || \
	  scripts/install.sh "slurm-wlm slurmrestd munge iproute2" "Slurm 22.05 with its REST daemon"
	PATH="$(abspath $(dir $(NOMAD))):$$PATH" PYTHONPATH=tests:tests/conformance LOAD=$(LOAD) CREEL_BINARY=$(abspath $(RELEASE)) \
	  unshare --net $(WITH_LOOPBACK) $(WITH_ADDRESS) $(BIN)/python bench/peers/main.py target/peers $(PARTS)

$(PEERS): bench/peers/requirements.txt $(SPARK)
	$(BIN)/pip install --quiet -r $<
	touch $@

$(NOMAD):
	@command -v micromamba >/dev/null || { echo "Install micromamba, which fetches Nomad, then try again."; exit 1; }
	micromamba create --yes --quiet --prefix $(abspath $(@D)/..) --channel conda-forge nomad=1.11.3
