# Real hosts and real upgrades: systemd and cgroup v2 under QEMU, and the first release's programs.
.PHONY: test-host test-release bench-readers faketime

FIRST_RELEASE := c12433f
RELEASED_SOURCE := .cache/released
# Name a binary of that commit to save building one.
RELEASED ?= $(RELEASED_SOURCE)/target/debug/creel
GUEST := .cache/guest

e2e: faketime

faketime:
	@command -v faketime >/dev/null || scripts/install.sh faketime "libfaketime, which sets one process's clock"

# As root, for debootstrap. PROFILE=dev saves the release build; ONLY='-k reboot' picks tests.
test-host: deb image-tools $(GUEST)/disk.img $(GUEST)/released/.packed $(TOOLS) ## Install, upgrade, crash and reboot in a Debian guest
	@command -v qemu-system-x86_64 >/dev/null && command -v qemu-img >/dev/null || \
	  scripts/install.sh "qemu-system-x86 qemu-utils" QEMU
	$(PYTEST) tests/host $(ONLY)

test-release: debug $(RELEASED) $(TOOLS) faketime ## The first release's agent, commands and state, with this manager
	CREEL_RELEASED=$(abspath $(RELEASED)) $(PYTEST) tests/release

bench-readers: build $(TOOLS) ## What polling every read route costs a small job
	$(BIN)/python bench/readers.py $(RELEASE)

$(GUEST)/disk.img: tests/host/image.sh tests/host/command-port.sh
	@command -v debootstrap >/dev/null || scripts/install.sh debootstrap debootstrap
	tests/host/image.sh $(@D)

$(RELEASED_SOURCE)/Cargo.toml:
	mkdir -p $(@D)
	git archive $(FIRST_RELEASE) | tar -x -C $(@D)

$(RELEASED_SOURCE)/target/debug/creel: $(RELEASED_SOURCE)/Cargo.toml
	cd $(<D) && cargo build --locked -p creel --target-dir target

$(GUEST)/released/.packed: $(RELEASED) $(RELEASED_SOURCE)/Cargo.toml
	$(RELEASED_SOURCE)/deploy/debian/build.sh $< $(@D)
	touch $@
