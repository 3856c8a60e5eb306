# "work" is every package of every module in go.work.
PACKAGES ?= work
# The race detector needs a C compiler.
RACE ?= $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)
BENCH ?= .
TARGETS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
PYTHON ?= python3

GOTESTSUM := gotest.tools/gotestsum@v1.13.0
MODULES := $(shell go list -m -f '{{.Dir}}')
ROOT_MODULE := github.com/tiffin-sandbox/tiffin

.PHONY: build guests dist demo test test-firecracker soak lint generate cross bench tidy

# The programs in bin, with the guests embedded: they need no Go where they run.
build: guests
	CGO_ENABLED=0 go build -trimpath -o bin/ ./cmd/tiffin ./agents/cmd/tiffin-review

guests:
	go run ./internal/cmd/embedguests

dist: guests bridges/typescript/node_modules
	rm -rf dist && mkdir dist
	go run ./internal/cmd/dist $(TARGETS)
	cd bridges/typescript && npm pack --silent --pack-destination ../../dist
	$(PYTHON) -m pip wheel --quiet --no-deps $(WHEEL_FLAGS) --wheel-dir dist ./bridges/python

bridges/typescript/node_modules:
	npm ci --prefix bridges/typescript

demo:
	@go run ./agents/cmd/demo

# Ends with the tests that were skipped, and why. Vetting is left to lint.
test:
	go run $(GOTESTSUM) --format pkgname -- $(RACE) -vet=off -p 4 -timeout 35m $(PACKAGES)

test-firecracker:
	adapters/firecracker/testdata/real.sh

soak:
	go test -vet=off -count 1 -timeout 2h -v ./internal/testing/soak -full

# One run analyses the modules' dependencies once, and takes them as the tests compiled them.
lint:
	GOFLAGS=$(RACE) golangci-lint run $(MODULES:=/...)
	.ci/lint-scripts
	.ci/check-proto

# The code for bridges/proto, in all three languages.
generate: export PATH := $(CURDIR)/bridges/typescript/node_modules/.bin:$(PATH)
generate:
	cd bridges/proto && buf generate
	npm run --silent --prefix bridges/typescript generate
	"$${TIFFIN_TEST_PYTHON:?see .ci/rigs/61-python.sh}" bridges/python/generate.py

# The other systems, and the root module as `go install` sees it.
cross:
	go run ./internal/cmd/crosscheck darwin/arm64 windows/amd64 linux/arm64
	GOWORK=off go list -deps ./... >/dev/null

bench:
	go test -run '^$$' -bench '$(value BENCH)' -benchtime 1x -timeout 1h ./internal/testing/bench

# The other modules must not pin the root module, so they borrow it for the tidying.
tidy:
	GOWORK=off go mod tidy
	for module in $(filter-out $(CURDIR),$(MODULES)); do (cd $$module && export GOWORK=off && \
		go mod edit -replace $(ROOT_MODULE)=.. && go mod tidy && \
		go mod edit -dropreplace $(ROOT_MODULE) -droprequire $(ROOT_MODULE)) || exit; \
	done
