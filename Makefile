VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
LDFLAGS := -X github.com/nightjar-run/nightjar/internal/app.version=$(VERSION)
SEED ?= 1
TOOLS := $(CURDIR)/.tools
LINT := $(TOOLS)/golangci-lint-v2.15.0
SQLC := $(TOOLS)/sqlc-v1.31.1

.PHONY: build demo servers test soak bench dist lint generate generated-is-current clean

build:
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

demo: build
	@bin/nightjar demo

servers:
	@internal/devstack/get-servers.sh >/dev/null

# The tests spend much of their time waiting for leases, so more run at once than there are cores.
test: servers
	@scripts/get-test-tools
	go test -parallel 6 -timeout 30m $(TESTFLAGS) ./...

soak: servers
	go test -run TestRandomFaults -v -timeout 3h ./test -args -faults 1000 -reports 100000 -seed $(SEED)

bench: build
	cd bench && go run . $(if $(QUICK),-rounds 1 -only 'send|distant|fleet|night',-chart ../docs/performance.svg) $(BENCHFLAGS)

dist:
	scripts/dist $(VERSION) $(TARGETS)

lint: $(LINT)
	go vet ./... && $(LINT) run
	cd bench && go vet ./... && $(LINT) run

generated-is-current: $(SQLC)
	@before=$$(cat internal/*/queries.gen.go | cksum) && scripts/generate $(SQLC) && \
		[ "$$before" = "$$(cat internal/*/queries.gen.go | cksum)" ] || { echo 'Run `make generate`.' >&2; exit 1; }
	go mod tidy -diff

generate: $(SQLC)
	scripts/generate $(SQLC)

clean:
	rm -rf bin dist $(TOOLS)

$(LINT):
	GOBIN=$(TOOLS) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
	mv $(TOOLS)/golangci-lint $@

$(SQLC):
	GOBIN=$(TOOLS) go install github.com/sqlc-dev/sqlc/cmd/sqlc@v1.31.1
	mv $(TOOLS)/sqlc $@
