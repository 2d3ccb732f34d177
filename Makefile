TOOLS ?= $(CURDIR)/.tools
IMAGE ?= trustloom:0.3.0
# Flags for go test, such as -race or -run NAME.
TESTFLAGS ?=
# The slowest packages start first. Each has a cluster of its own, which mostly waits, so several run at once.
slowest = image upgrade inject rotation faults nodes
E2E ?= $(addprefix ./test/e2e/,$(filter-out $(E2E_WITHOUT),$(slowest) $(filter-out $(slowest),$(notdir $(wildcard test/e2e/*)))))
E2E_CLUSTERS ?= 2
# What make e2e runs on: containerd 2, 1.7 or 1.6, a Kubernetes minor from 1.30 to 1.34, and Helm 4 or 3.
E2E_CONTAINERD ?= 2
E2E_KUBERNETES ?= 1.34
E2E_HELM ?= 4
NEIGHBOURS ?= ./test/neighbours/...
BENCH ?= .
export DIST ?= $(CURDIR)/dist
export PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64

export TOOLS
export KUBEBUILDER_ASSETS ?= $(TOOLS)/bin
export PATH := $(KUBEBUILDER_ASSETS):$(TOOLS)/bin:$(PATH)
# As in the Dockerfile, so that all builds share one cache. The race detector needs cgo.
export CGO_ENABLED := $(if $(findstring -race,$(TESTFLAGS)),1,0)
export GOFLAGS := $(GOFLAGS) -trimpath
# A program with the race detector otherwise sleeps for a second before it exits, and the tests start hundreds.
export GORACE ?= atexit_sleep_ms=0

fetch = test/scripts/fetch-tools.sh
# Fetches the tools $1 while Go compiles the packages $2. The compiler is quicker if it collects less garbage.
fetch_and_compile = $(fetch) $1 & GOGC=400 go list -export $2 >/dev/null; compiled=$$?; wait $$! && exit $$compiled
# make lint runs the checks of go vet, which go test would repeat over every dependency.
go_test = go test -vet=off
generate = controller-gen object paths=./policy/v1alpha1 crd
# trustloom check has the schemas built in, without their descriptions.
schemas = controller-gen paths=./policy/v1alpha1 crd:maxDescLen=0
e2e_versions = containerd-$(E2E_CONTAINERD) kubernetes-$(E2E_KUBERNETES) helm-$(E2E_HELM)
e2e_path = $(subst : ,:,$(e2e_versions:%=$(TOOLS)/%/bin:))

.PHONY: help build image image-windows dist demo test-tools test e2e-tools e2e neighbours bench lint generate verify compat

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | expand -t 15

build: ## Build .build/trustloom
	go build -o .build/trustloom ./cmd/trustloom

image: ## Build the image IMAGE with Docker
	docker build -t $(IMAGE) .

image-windows: ## Build and push the node agent's Windows image IMAGE-windows with Docker
	docker buildx build --platform windows/amd64 --provenance=false --push -t $(IMAGE)-windows -f cmd/trustloom/Dockerfile.windows .

dist: ## Build the chart, an image archive and the command line into DIST; needs buildah
	@$(fetch) control-plane
	@.ci/dist

demo: ## Show what trustloom does on a local API server, which STAY=1 keeps up; needs neither root nor Docker
	@$(call fetch_and_compile,control-plane,./cmd/trustloom ./test/demo)
	@go run ./test/demo $(if $(STAY),-stay)

test-tools:
	$(call fetch_and_compile,control-plane clients,$(filter -race,$(TESTFLAGS)) -test ./...)

test: test-tools ## Run the unit and integration tests
	@# The slowest package starts first.
	$(go_test) -timeout 30m $(TESTFLAGS) ./test/integration ./...

e2e-tools:
	$(fetch) control-plane clients node $(e2e_versions)
	test/scripts/fetch-clients.sh
	test/scripts/fetch-venv.sh

e2e: e2e-tools ## Run the end-to-end tests on a real kubelet and containerd; needs root
	test/scripts/build-releases.sh
	test/scripts/build-images.sh
	PATH="$(e2e_path)$$PATH" $(go_test) -tags e2e -count 1 -p $(E2E_CLUSTERS) -timeout 30m -v -exec $(CURDIR)/test/scripts/sandbox.sh $(TESTFLAGS) $(E2E)

neighbours: ## Run the end-to-end tests with cert-manager, Argo CD and Helm 3; needs root
	@test -d "$$TRUSTLOOM_CORPUS/crds" || { echo "set TRUSTLOOM_CORPUS to a folder with Argo CD's CRDs; see docs/contributing/development.md"; exit 1; }
	$(fetch) neighbours
	go vet -C test/neighbours/certmanager/program .
	go build -C test/neighbours/certmanager/program -o $(CURDIR)/.build/neighbours/cert-manager .
	$(MAKE) e2e E2E_CLUSTERS=2 E2E='$(NEIGHBOURS)' TESTFLAGS='-tags neighbours $(TESTFLAGS)'

bench: ## Measure speed and scale on a local API server; needs Linux
	$(fetch) control-plane
	$(go_test) -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 60m -v ./test/bench

lint: ## Run golangci-lint, which includes go vet, and check that the program compiles for Windows and macOS
	$(fetch) lint
	go run ./test/typecheck ./cmd/trustloom windows/amd64 darwin/arm64
	golangci-lint run --allow-parallel-runners

generate: ## Write the CRDs, the deep-copy code and the chart's reserved variables
	$(fetch) generator
	$(generate) output:crd:dir=charts/trustloom/crds
	$(schemas) output:crd:dir=internal/review/crds
	UPDATE=1 go test -count 1 -run TestTheChartHasTheReservedVariables ./policy

.PHONY: e2e-matrix
e2e-matrix: ## Run the injection and node tests on the oldest Kubernetes, containerd and Helm; needs root
	$(MAKE) e2e E2E_KUBERNETES=1.30 E2E_CONTAINERD=1.7 E2E_HELM=3 E2E='./test/e2e/inject ./test/e2e/nodes ./test/e2e/image'
	$(MAKE) e2e E2E_CONTAINERD=1.6 E2E='./test/e2e/inject ./test/e2e/nodes'

verify: compat ## Run compat, and fail if a generated file or go.mod is out of date
	$(fetch) generator
	rm -rf .build/generated
	$(generate) output:crd:dir=.build/generated/crds output:object:dir=.build/generated
	diff -r .build/generated/crds charts/trustloom/crds
	$(schemas) output:crd:dir=.build/generated/schemas
	diff -r .build/generated/schemas internal/review/crds
	diff .build/generated/zz_generated.deepcopy.go policy/v1alpha1/zz_generated.deepcopy.go
	go mod tidy -diff

compat: build ## Fail if a name that a release showed is gone, or the chart fails with its values
	$(fetch) control-plane
	test/scripts/build-releases.sh
	go run ./test/compat
	$(go_test) -count 1 -run TestEveryPathOfTheChartIsServed ./webhook
