# Hosts are network namespaces, so these need root.
.PHONY: test-cluster soak fuzz-ipc cluster-tools

test-cluster: debug $(TOOLS) java etcd cluster-tools .cache/storage/.jars
	@command -v weed >/dev/null || { echo "Put SeaweedFS's weed on PATH; conda-forge has it as seaweedfs."; exit 1; }
	$(PYTEST) -s tests/cluster --ignore tests/cluster/test_soak.py

soak: debug $(TOOLS) cluster-tools
	$(PYTEST) -s tests/cluster/test_soak.py

cluster-tools:
	@command -v ip >/dev/null && command -v curl >/dev/null || scripts/install.sh "iproute2 curl" "ip and curl"

.cache/storage/.jars: tests/cluster/pom.xml
	@command -v mvn >/dev/null || scripts/install.sh maven "Maven"
	mvn --quiet --batch-mode --file $< -DoutputDirectory=$(abspath $(@D)) \
	  org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies
	touch $@

# The seed is a connection that gets as far as one call. The replay cache is off, or it would grow
# with every run.
fuzz-ipc: kdc
	cd fuzz/ipc && RUSTFLAGS='$(FUZZ_FLAGS)' cargo build --target $(FUZZ_HOST)
	mkdir -p fuzz/ipc/target/corpus
	printf 'hrpc\11\0\0\0\0\0\6\4\30\5\42\0\0\0\0\0\33\4\30\2\42\0\10\12\1m\22\1p\30\1\14\12\12\52\10\22\6HDTS\0\0' > fuzz/ipc/target/corpus/call
	cd fuzz/ipc/target && KRB5RCACHETYPE=none python3 ../../../tests/realm.py \
	  $(FUZZ_HOST)/debug/creel-fuzz-ipc -max_total_time=$(FUZZ_SECONDS) -timeout=10 -print_final_stats=1 corpus
