# Creel beside Hadoop's own servers, and under Hadoop's and Flink's own programs.
.PHONY: conformance

HADOOP := .cache/conformance/.fetched
# MapReduce's and Flink's masters listen on every address, so they get a network with loopback alone.
LOOPBACK_ONLY := unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' -

conformance: debug $(TOOLS) $(HADOOP) java
	@command -v ip >/dev/null || scripts/install.sh iproute2 "the ip command"
	PATH="$(BIN):$$PATH" $(LOOPBACK_ONLY) $(BIN)/pytest tests/conformance

$(HADOOP): $(wildcard conformance/*.xml conformance/src/*) | java
	@command -v mvn >/dev/null || scripts/install.sh maven "Maven"
	mvn --batch-mode --quiet -f conformance/pom.xml compile
	mvn --batch-mode --quiet -f conformance/flink.xml generate-resources
	touch $@
