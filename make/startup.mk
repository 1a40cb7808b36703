.PHONY: bench-startup

bench-startup: build
	python3 benchmarks/startup.py $(RELEASE)
