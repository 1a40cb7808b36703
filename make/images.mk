# Container images: real runc and a real registry.
.PHONY: image-tools bench-images

e2e test-slow: image-tools

image-tools:
	@PATH="$$PATH:/usr/sbin"; for tool in runc docker-registry skopeo umoci; do \
	  command -v $$tool >/dev/null || scripts/install.sh $$tool $$tool || exit; done

bench-images: build image-tools $(TOOLS) ## A start in a cached image, beside a bare runc; as root
	$(BIN)/python bench/images.py $(RELEASE)
