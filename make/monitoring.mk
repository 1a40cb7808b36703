# Prometheus's own verdict on the metrics, the alert rules and the dashboard's queries.
.PHONY: test-prometheus

test-prometheus: debug $(TOOLS) $(VENV)/bin/promtool ## Check the metrics and alert rules with promtool
	$(PYTEST) tests/monitoring

$(VENV)/bin/promtool: | $(VENV)/pyvenv.cfg
	scripts/fetch-promtool.sh $(@D)
