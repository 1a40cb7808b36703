# Hosts are network namespaces, so these need root.
.PHONY: test-cluster soak cluster-tools

test-cluster: debug $(TOOLS) java cluster-tools
	$(PYTEST) -s tests/cluster --ignore tests/cluster/test_soak.py

soak: debug $(TOOLS) cluster-tools
	$(PYTEST) -s tests/cluster/test_soak.py

cluster-tools:
	@command -v ip >/dev/null && command -v curl >/dev/null || scripts/install.sh "iproute2 curl" "ip and curl"
