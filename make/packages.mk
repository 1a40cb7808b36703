# The wheel and the Debian package, which share one release build. They go to target/packages/.
.PHONY: packages wheel deb test-packages

# PROFILE=dev tries the packaging without waiting for a release build.
PROFILE ?= release
PACKAGES := target/packages
MATURIN := $(VENV)/bin/maturin

packages: wheel deb

wheel: rust $(MATURIN) ## Build the wheel, which puts `creel` beside `spark-submit`
	rm -f $(PACKAGES)/*.whl
	$(MATURIN) build --profile $(PROFILE) --out $(PACKAGES)

deb: rust ## Build the Debian package, with the systemd units
	@command -v dpkg-shlibdeps >/dev/null || scripts/install.sh dpkg-dev "Debian's packaging tools"
	cargo build --locked --profile $(PROFILE) -p creel
	rm -f $(PACKAGES)/*.deb
	deploy/debian/build.sh target/$(PROFILE:dev=debug)/creel $(PACKAGES)

test-packages: packages $(TOOLS) java ## Install Creel in each of three ways, and run Spark as a user who is not root
	CREEL_PROFILE=$(PROFILE) $(PYTEST) tests/packages

$(MATURIN): | $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet 'maturin>=1.8,<2'
