# The wheel and the Debian package, which share one release build. They go to target/packages/.
.PHONY: packages wheel deb test-packages

# PROFILE=dev tries the packaging without waiting for a release build.
PROFILE ?= release
PACKAGES := target/packages
MATURIN := $(VENV)/.maturin

packages: wheel deb

# Zig links against the C library of 2012, whatever this machine has.
wheel: rust $(MATURIN) ## Build the wheel, which puts `creel` beside `spark-submit`
	rm -f $(PACKAGES)/*.whl
	PATH="$(BIN):$$PATH" maturin build --zig --compatibility manylinux2014 --profile $(PROFILE) --out $(PACKAGES)

deb: wheel ## Build the Debian package, with the systemd units
	@command -v dpkg-gencontrol >/dev/null || scripts/install.sh dpkg-dev "Debian's packaging tools"
	rm -rf $(PACKAGES)/*.deb $(PACKAGES)/unpacked
	$(BIN)/python -m zipfile --extract $(PACKAGES)/*.whl $(PACKAGES)/unpacked
	chmod +x $(PACKAGES)/unpacked/*.data/scripts/creel
	deploy/debian/build.sh $(PACKAGES)/unpacked/*.data/scripts/creel $(PACKAGES)

test-packages: packages $(TOOLS) java ## Install Creel in each of three ways, and run Spark as a user who is not root
	@command -v debootstrap >/dev/null || scripts/install.sh debootstrap debootstrap
	CREEL_PROFILE=$(PROFILE) $(PYTEST) tests/packages

$(MATURIN): | $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet 'maturin[zig]>=1.17,<2'
	touch $@
