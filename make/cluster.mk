# Hosts are network namespaces, so these need root.
.PHONY: test-cluster soak cluster-tools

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
