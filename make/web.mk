# The web page's checks. Node is needed only here: the page itself has no build step.
.PHONY: lint-web test-web bench-web chromium

PAGE := crates/manager/page
PAGE_TOOLS := $(PAGE)/node_modules/.package-lock.json
BROWSER_TOOLS := $(VENV)/.browser

lint: lint-web

lint-web: debug $(PAGE_TOOLS) ## Check the page's layout, style, and types against the API's description
	cd $(PAGE) && npx prettier --log-level warn --check . && npx eslint .
	cd $(PAGE) && mkdir -p node_modules/.cache && $(CURDIR)/target/debug/creel up --nodes 0 -- \
	  sh -c 'npx openapi-typescript "$$CREEL_URL/api/v1/openapi.json" -o node_modules/.cache/openapi.d.ts'
	cd $(PAGE) && npx tsc

test-web: debug $(BROWSER_TOOLS) chromium java etcd cluster-tools ## Drive the page with Chromium, as root; SCREENSHOTS=folder keeps a picture of each view
	$(PYTEST) tests/web

bench-web: build $(BROWSER_TOOLS) chromium ## Measure the page at 10,000 nodes and 100,000 jobs
	$(BIN)/python bench/page_scale.py $(RELEASE)

chromium:
	@command -v chromium >/dev/null || scripts/install.sh chromium Chromium

$(PAGE_TOOLS): $(PAGE)/package-lock.json
	@command -v npm >/dev/null || scripts/install.sh npm "Node.js 18 or newer, with npm"
	cd $(PAGE) && npm ci --no-audit --no-fund --loglevel error

$(BROWSER_TOOLS): tests/web/requirements.txt $(TOOLS)
	$(BIN)/pip install --quiet -r $<
	touch $@
