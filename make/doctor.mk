# The doctor's slow checks: fuzzing, and speed beside Spark's history server.
.PHONY: fuzz bench-doctor

FUZZ_SECONDS ?= 600
FUZZ_READERS ?= $(notdir $(wildcard fuzz/seeds/*))
FUZZ_HOST = $(shell rustc --print host-tuple)
FUZZ_FLAGS = -Cpasses=sancov-module $(addprefix -Cllvm-args=-sanitizer-coverage-,level=4 inline-8bit-counters pc-table trace-compares)

fuzz: ## Fuzz each of the doctor's readers for FUZZ_SECONDS
	cd fuzz && RUSTFLAGS='$(FUZZ_FLAGS)' cargo build --target $(FUZZ_HOST) --target-dir target
	cd fuzz && for reader in $(FUZZ_READERS); do \
	  mkdir -p target/corpus/$$reader && \
	  target/$(FUZZ_HOST)/debug/creel-fuzz -max_total_time=$(FUZZ_SECONDS) -timeout=10 -print_final_stats=1 \
	    -artifact_prefix=target/ target/corpus/$$reader seeds/$$reader || exit 1; \
	done

bench-doctor: ## Time the doctor beside Spark's history server, on LOG or on a log that Spark writes
	cargo build --release
	$(or $(PYTHON),python3) bench/doctor_speed.py target/release/creel $(LOG)
