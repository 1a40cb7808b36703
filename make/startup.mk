.PHONY: bench-startup

bench-startup: build
	python3 bench/startup.py $(RELEASE)
