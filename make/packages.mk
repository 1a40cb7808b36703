# The wheel and the Debian package, which share one release build. They go to target/packages/.
.PHONY: packages wheel deb test-packages

PACKAGES := target/packages
MATURIN := $(VENV)/bin/maturin

packages: wheel deb

wheel: rust $(MATURIN) ## Build the wheel, which puts `creel` beside `spark-submit`
	rm -f $(PACKAGES)/*.whl
	$(MATURIN) build --release --out $(PACKAGES)

deb: build ## Build the Debian package, with the systemd units
	@command -v dpkg-shlibdeps >/dev/null || scripts/install.sh dpkg-dev "Debian's packaging tools"
	rm -f $(PACKAGES)/*.deb
	deploy/debian/build.sh $(RELEASE) $(PACKAGES)

test-packages: packages $(TOOLS) java ## Install Creel in each of three ways, and run Spark as a user who is not root
	$(PYTEST) tests/packages

$(MATURIN): | $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet 'maturin>=1.8,<2'
