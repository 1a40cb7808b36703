# A real KDC and a secured HDFS. Jobs run as their users, so this needs root.
.PHONY: test-kerberos

# Hadoop's servers listen on every address, so they get a network with loopback alone.
test-kerberos: debug $(TOOLS) $(HADOOP) java etcd kdc cluster-tools
	@command -v tcpdump >/dev/null || scripts/install.sh tcpdump "tcpdump"
	PATH="$(BIN):$$PATH" unshare --net $(WITH_LOOPBACK) $(BIN)/pytest tests/kerberos
