SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help
MAKEFLAGS += --no-print-directory

#: KUBE_VERSION  Kubernetes to test with: 1.33, 1.34 (the default), 1.37 or a full version
KUBE_VERSION ?=
#: RACE=1        run tests with the race detector, which needs a C compiler
RACE ?=
#: RUN           a pattern that selects tests, as for go test -run
RUN ?=
#: FUZZTIME      time for each fuzz target (default 10s)
FUZZTIME ?= 10s
#: SEED          picks the faults of make robustness (default: a new one, which is printed)
SEED ?= 0
#: DURATION      how long make robustness runs (default 10m)
DURATION ?= 10m
#: ROUNDS        how often make bench runs each side (default 3)
ROUNDS ?= 3
#: FOCUS         a pattern that selects specs of make conformance, for debugging
FOCUS ?=
#: PROCS         how many specs make conformance runs at once (default 12)
PROCS ?=
#: VM_FLAGS      for make e2e-vm: -hold keeps the guests after a failure, and -attach DIR uses them again
VM_FLAGS ?=
#: HOLD          for make e2e-adopt and e2e-terraform: how long to keep a lab for debugging, such as 30m
HOLD ?=
#: SHOTS         for make e2e-dashboard: a folder for screenshots of every view
#: DWARF=1       compile with the information that a debugger needs, as the go command does by itself
DWARF ?=
#: COMMITS       what make bench-demo times, one after another (default HEAD)
COMMITS ?= HEAD
#: VERSION       what the programs report (default from git)
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)

export KUBE_VERSION
export CGO_ENABLED := 0

# Only a debugger reads DWARF, and writing it is a sixth of the compiler's work. Every target leaves it out, so that all share one cache.
NO_DWARF := -gcflags=all=-dwarf=false
OWN_GOFLAGS := $(filter-out $(NO_DWARF),$(shell go env GOFLAGS 2>/dev/null))
export GOFLAGS := $(strip $(if $(filter 1,$(DWARF)),,$(NO_DWARF)) $(OWN_GOFLAGS))
# A program records its flags, and a release has the same bytes however it is built.
AS_RELEASE := GOFLAGS='$(OWN_GOFLAGS)'
GO_BUILD = go build -ldflags '$(if $(filter 1,$(DWARF)),,-w )-X github.com/eyewall-k8s/eyewall/pkg/version.release=$(VERSION)' -o bin/

PROVIDER := ./cmd/terraform-provider-eyewall
MODULES := . test $(PROVIDER)
# What ctl config init writes.
NEWEST_KUBE := 1.37
TOOLS := go run ./test/cmd/tools
# Fetched before sudo, so that nothing is downloaded or compiled as root.
LAB_TOOLS := kubernetes etcd containerd coredns probe
RELEASE_TOOLS := released released-sdk-user
GO_TEST := $(if $(filter 1,$(RACE)),CGO_ENABLED=1 go test -race,go test)
# These do one thing at a time. The race detector would take minutes over their large inputs, or to compile Helm again.
SEQUENTIAL := ./pkg/config/... ./pkg/leader/internal/decide ./pkg/state ./pkg/operation ./pkg/plan ./pkg/render ./pkg/cli ./pkg/cli/ctl ./pkg/cli/ctl/internal/kubemerge ./pkg/clusterfile/... ./cmd/ctl $(PROVIDER)/... ./test/cmd/reference
RACED = $$(go list $(1) | grep -vxF "$$(go list $(SEQUENTIAL))")
# Runs two commands at once, waits for both, and fails if either does. It is a pipe because a command behind & ignores Ctrl-C.
BESIDE = $(1) >/dev/null | $(2)
RUN_FLAG := $(if $(value RUN),-run '$(value RUN)')
# The scenarios mostly wait, so more of them run at once than a small machine has cores.
LAB_TEST = go test $(if $(SUDO),-exec '$(AS_ROOT)') -tags lab -count=1 -p 1 -parallel 4 -timeout 60m -v $(RUN_FLAG)
LAB_BENCH = go test $(if $(SUDO),-exec '$(AS_ROOT)') -tags lab -run '^$$' -benchtime 1x -timeout 0 ./test/bench

ifneq ($(shell id -u),0)
SUDO := sudo
# sudo clears the environment, and root must find this user's tools.
AS_ROOT = sudo env "EYEWALL_CACHE=$(shell $(TOOLS) cache)" "EYEWALL_LAB_DIR=$(EYEWALL_LAB_DIR)" "KUBE_VERSION=$(KUBE_VERSION)"
endif

.PHONY: help build dist generate baseline apidiff lint test test-long e2e e2e-inherited e2e-adopt e2e-upkeep e2e-security e2e-install e2e-changes e2e-dashboard e2e-day e2e-rotation e2e-release e2e-terraform e2e-vm conformance bench soak robustness fuzz demo demo-down demo-build bench-demo lab-command

help: ## Show this list
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | awk -F '\t' '{ printf "  make %-13s %s\n", $$1, $$2 }'
	@echo
	@sed -n 's/^#: /  /p' Makefile

build: ## Build controlplane-d, nodelet and ctl into bin/
	$(GO_BUILD) ./cmd/...

dist: ## Build archives, .deb and .rpm packages, the Terraform provider and their checksums into dist/
	@tools=$$($(TOOLS) -path nfpm); PATH=$$tools:$$PATH $(AS_RELEASE) deploy/package/dist.sh '$(VERSION)' dist

generate: ## Regenerate the code in proto/, the pages in docs/reference/ and the schema's help
	@tools=$$($(TOOLS) -path buf protoc-gen-go protoc-gen-go-grpc); PATH=$$tools:$$PATH; \
	buf generate; \
	buf build -o - | go run ./test/cmd/reference docs/reference
	@go test ./pkg/config -run TestTheSchemasHelp -update >/dev/null

baseline: ## Record the protos that later versions must stay compatible with; run it for a release
	@$$($(TOOLS) buf) build --exclude-source-info -o proto/baseline.binpb

# apidiff exits with 0 whatever it finds.
apidiff: ## Check that Go programs written against the latest release still compile
	@apidiff=$$($(TOOLS) apidiff); released=$$($(TOOLS) released-api); \
	echo 'apidiff against the latest release'; \
	broken=$$(GOWORK=off "$$apidiff" -m -incompatible "$$released" github.com/eyewall-k8s/eyewall \
		2> >(grep -v '^Ignoring internal package' >&2)); \
	[ -z "$$broken" ] || { printf '%s\n' "$$broken" 'These names were released; keep each working, marked Deprecated: if it is superseded' >&2; exit 1; }

lint: apidiff ## Run linters and check that generated code and go.mod files are current
	@tools=$$($(TOOLS) -path buf protoc-gen-go protoc-gen-go-grpc); PATH=$$tools:$$PATH; \
	echo 'buf lint, breaking, format and generate'; \
	buf lint; \
	buf breaking --against proto/baseline.binpb; \
	buf format --diff --exit-code || { echo "Protos are not formatted; run: $$(command -v buf) format -w" >&2; exit 1; }; \
	fresh=$$(mktemp -d); trap 'rm -rf "$$fresh"' EXIT; \
	cp -R buf.yaml buf.gen.yaml proto "$$fresh"; \
	(cd "$$fresh" && find proto -name '*.pb.go' -delete && buf generate); \
	buf build -o - | go run ./test/cmd/reference "$$fresh/reference"; \
	diff -rq proto "$$fresh/proto" && diff -rq docs/reference "$$fresh/reference" || { echo 'Generated code is stale; run: make generate' >&2; exit 1; }
	for module in $(MODULES); do GOWORK=off go -C $$module mod tidy -diff; done
	GOWORK=off go build ./...
	@linked() { go list -deps -f '{{with .Module}}{{.Path}} {{.Version}}{{end}}' ./cmd/... | sort -u; }; \
	diff <(GOWORK=off linked) <(linked) || { echo 'Another module raises what the programs link; require the same version in go.mod' >&2; exit 1; }
	for module in $(MODULES); do go -C $$module vet -tags lab,long ./...; done
	@linter=$$($(TOOLS) golangci-lint); \
	for module in $(MODULES); do echo "golangci-lint in $$module"; (cd $$module && "$$linter" run ./...); done

test: ## Run the tests that need no root, with real etcd and kube-apiserver
	@$(TOOLS) chromium etcd kubernetes grpcurl opentofu rclone >/dev/null
	go test $(RUN_FLAG) $(SEQUENTIAL)
	$(GO_TEST) $(RUN_FLAG) $(call RACED,./...)
	@# Each of these packages runs clusters of its own, which is enough for a small machine.
	$(GO_TEST) $(RUN_FLAG) -p 1 -timeout 30m $(if $(filter 1,$(RACE)),-count=1) $(call RACED,./test/...)

test-long: ## Run the long tests that need no root: etcd, disks, reboots, backups, keys, stolen credentials, make dist
	@$(TOOLS) chromium etcd etcd35 kubeadm kubernetes opentofu rclone released >/dev/null
	$(GO_TEST) -tags long -p 1 -count=1 -timeout 60m \
		-run '$(or $(value RUN),^($(shell sed -n 's/^func \(Test[A-Za-z0-9_]*\).*/\1/p' test/*/*_long_test.go | paste -sd'|'))$$)' \
		$(sort $(dir $(wildcard ./test/*/*_long_test.go)))

e2e: build lab-command ## Run the lab scenarios; uses sudo
	@$(TOOLS) $(LAB_TOOLS) >/dev/null
	@$(AS_ROOT) bin/lab prepare
	$(LAB_TEST) ./pkg/host/address ./pkg/host/leftovers ./pkg/host/preflight ./pkg/host/routed ./pkg/nodelet/internal/registries \
		./pkg/nodelet/internal/standin
	$(LAB_TEST) ./test/lab/... ./test/e2e ./test/e2e/ha
	$(LAB_TEST) -short ./test/e2e/gates

e2e-inherited: build lab-command ## Run the short forms of e2e-release and e2e-adopt; uses sudo and systemd
	@$(TOOLS) $(LAB_TOOLS) $(RELEASE_TOOLS) kubeadm >/dev/null
	@$(AS_ROOT) bin/lab prepare
	$(LAB_TEST) -short ./test/e2e/release ./test/e2e/adopt

e2e-adopt: build lab-command ## Run the long lab scenarios: adopt kubeadm and Typhoon clusters under load and faults; uses sudo and systemd
	@$(TOOLS) $(LAB_TOOLS) kubeadm etcd35 >/dev/null
	@for version in 1.33 1.34; do KUBE_VERSION=$$version $(TOOLS) kubernetes kubeadm >/dev/null; done
	$(LAB_TEST) -timeout 2h ./test/e2e/adopt $(if $(HOLD),-hold $(HOLD))

e2e-changes: build ## Run the long lab scenarios: bad changes, rollouts under load, upgrades; uses sudo
	@$(TOOLS) $(LAB_TOOLS) >/dev/null
	@for version in 1.33 1.34; do KUBE_VERSION=$$version $(TOOLS) kubernetes >/dev/null; done
	$(LAB_TEST) ./test/e2e/changes ./test/e2e/gates

e2e-dashboard: build ## Follow a lab cluster with ctl dashboard in a headless Chromium; uses sudo
	@$(TOOLS) $(LAB_TOOLS) chromium >/dev/null
	$(LAB_TEST) ./test/e2e/dashboard $(if $(SHOTS),-shots '$(abspath $(SHOTS))')

e2e-day: build ## Run the long lab scenarios: broken hosts, what the status says of them, settings and a chart; uses sudo
	@$(TOOLS) $(LAB_TOOLS) >/dev/null
	$(LAB_TEST) ./test/e2e/day

e2e-rotation: build ## Run the long lab scenarios: every rotation under load, and expiry; uses sudo
	@$(TOOLS) $(LAB_TOOLS) >/dev/null
	$(LAB_TEST) ./test/e2e/rotation

e2e-upkeep: build ## Run the long lab scenarios: a full etcd, a lost member, reboots, a restore from S3, the virtual IP; uses sudo
	@$(TOOLS) $(LAB_TOOLS) rclone >/dev/null
	$(LAB_TEST) ./pkg/host/vip ./test/e2e/upkeep

e2e-security: build ## Run the long lab scenarios: a stolen worker, and the CIS benchmark; uses sudo
	@$(TOOLS) $(LAB_TOOLS) >/dev/null
	$(LAB_TEST) ./test/e2e/security

e2e-release: build ## Take a lab cluster under load from the latest release to this checkout; uses sudo
	@$(TOOLS) $(LAB_TOOLS) $(RELEASE_TOOLS) >/dev/null
	$(LAB_TEST) ./test/e2e/release

e2e-install: build dist ## Bring up lab clusters from the .deb, the archive and go install; uses sudo, dpkg and systemd
	@$(TOOLS) $(LAB_TOOLS) >/dev/null
	@installed=$$(mktemp -d); trap 'rm -rf "$$installed"' EXIT; \
	git clone --quiet "file://$$PWD" "$$installed/source"; \
	GOBIN="$$installed/bin" go -C "$$installed/source" install ./cmd/...; \
	released=$$($(TOOLS) released-version); \
	git -C "$$installed/source" checkout --quiet "$$released"; \
	PLATFORMS=linux/$$(go env GOARCH) $(AS_RELEASE) make -C "$$installed/source" dist VERSION="$$released"; \
	$(LAB_TEST) ./test/e2e/install -installed "$$installed/bin" -first-release "$$installed/source/dist"

e2e-terraform: build ## Run the Terraform example with OpenTofu, on lab hosts that boot from its user data; uses sudo, dpkg and systemd
	PLATFORMS=linux/$$(go env GOARCH) make dist
	@$(TOOLS) $(LAB_TOOLS) opentofu >/dev/null
	$(LAB_TEST) ./test/e2e/terraform $(if $(HOLD),-hold $(HOLD))

e2e-vm: export KUBE_VERSION := $(or $(KUBE_VERSION),$(NEWEST_KUBE))
e2e-vm: ## Boot Debian guests in QEMU, and make a cluster of them with cloud-init; uses sudo
	PLATFORMS=linux/amd64 make dist
	@$(TOOLS) kubernetes etcd coredns probe >/dev/null
	$(LAB_TEST) ./test/examples
	$(LAB_TEST) -timeout 3h ./test/e2e/vm $(VM_FLAGS)

conformance: export SPEC_FOCUS = $(or $(value FOCUS),$(value RUN))
conformance: build ## Run upstream's conformance suite on the default cluster; uses sudo
	@$(TOOLS) conformance $(filter-out kubernetes,$(LAB_TOOLS)) >/dev/null
	$(LAB_TEST) -timeout 5h -run TestConformance ./test/conformance -focus "$$SPEC_FOCUS" $(if $(PROCS),-procs $(PROCS))

bench: build ## Measure Eyewall beside kubeadm and etcd, which takes about 45 minutes; uses sudo
	@$(TOOLS) $(LAB_TOOLS) chromium kubeadm >/dev/null
	go test -run '^$$' -bench '$(or $(value RUN),State)' ./pkg/state
	$(LAB_BENCH) -bench '$(or $(value RUN),Cluster|IdleWorker|Fleet|Failover|Flood|Dashboard)' -rounds $(ROUNDS)

bench-demo: lab-command ## Time git clone and make demo with empty caches, for each of COMMITS; uses sudo
	@$(AS_ROOT) bin/lab check
	$(AS_RELEASE) test/bench/demo.sh $(COMMITS)

soak: ## Replace nodes and rotate secrets for 20 minutes, and check that the leader levels off
	go test -tags lab -run '^$$' -benchtime 1x -timeout 0 ./test/bench -bench Soak

robustness: ## Run concurrent clients against three daemons under faults, for DURATION
	$(GO_TEST) ./test/robustness -count=1 -v -timeout 0 -run Faults -seed $(SEED) -duration $(DURATION)

fuzz: ## Run every fuzz target for FUZZTIME
	@packages=$$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.Dir}}{{end}}' ./... ./test/... $(PROVIDER)/...); \
	while read -r dir; do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\)(.*/\1/p' "$$dir"/*_test.go); do \
			echo "$$target in $$dir"; \
			go -C "$$dir" test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME); \
		done; \
	done <<<"$$packages"

demo: demo-build ## Start a cluster in the lab and show each step; uses sudo if it can
	@$(AS_ROOT) bin/lab check || exec bin/lab plain; \
	$(call BESIDE,$(TOOLS) etcd coredns demo-containerd probe,$(AS_ROOT) bin/lab prepare); \
	$(AS_ROOT) bin/lab demo

# Downloads run beside compiles. Compiles take turns, or each would compile the libraries that they share.
demo-build:
	@$(call BESIDE,go list -deps ./cmd/... ./test/cmd/lab,$(TOOLS) cache >/dev/null)
	@echo 'Compiling Eyewall, which takes a few minutes the first time'
	@$(call BESIDE,$(TOOLS) demo-downloads,$(GO_BUILD) ./cmd/... ./test/cmd/lab)

demo-down: lab-command ## Remove that cluster
	@$(AS_ROOT) bin/lab down

lab-command:
	@$(GO_BUILD) ./test/cmd/lab
