PREFIX     ?= /usr/local
DESTDIR    ?=
SYSTEMDDIR ?= $(PREFIX)/lib/systemd
RUN        ?= .
SEEDS      ?= 200
VERSION    ?= $(shell packaging/version.sh)

ARCHES     ?= amd64 arm64
FORMATS    ?= deb rpm tar bin
DIST       ?= dist
MAINTAINER ?= sriovd maintainers <sriovd@users.noreply.github.com>
# Every date in a package is the last commit's, so that two builds give the same bytes.
SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || date -r go.mod +%s)

NFPM_VERSION := v2.48.0
NFPM_DIR     := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sriovd/tools/nfpm-$(NFPM_VERSION)

.PHONY: build install uninstall nfpm packages demo test e2e-setup e2e soak bench bench-vm lint

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)' -o bin/sriovd ./cmd/sriovd

install: build
	SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH) packaging/install.sh bin/sriovd '$(DESTDIR)' '$(PREFIX)' '$(SYSTEMDDIR)'

uninstall:
	packaging/uninstall.sh '$(DESTDIR)' '$(PREFIX)' '$(SYSTEMDDIR)'

nfpm:
	test -x '$(NFPM_DIR)/nfpm' || GOOS= GOARCH= GOBIN='$(NFPM_DIR)' go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)

packages: nfpm
	VERSION='$(VERSION)' ARCHES='$(ARCHES)' FORMATS='$(FORMATS)' DIST='$(DIST)' MAINTAINER='$(MAINTAINER)' \
		SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH) NFPM='$(NFPM_DIR)/nfpm' packaging/build.sh

demo:
	go run ./test/demo

test:
	go test -race -timeout 20m ./...

# `make e2e` does this itself when it has to.
e2e-setup: nfpm
	CGO_ENABLED=0 go run -trimpath ./test/vm/prepare

e2e:
	CGO_ENABLED=0 go test -trimpath -tags vm -p 1 -count=1 -timeout 60m -v -run '$(RUN)' ./packaging ./test/vm/e2e

soak:
	go test -count=1 -timeout 0 -v ./test/soak -args -full -seeds $(SEEDS)

bench:
	go run ./test/bench

bench-vm:
	go test -tags vm -count=1 -timeout 60m -run '^$$' -bench '$(RUN)' -benchtime 1x ./test/vm/e2e

lint:
	! gofmt -l . | grep .
	golangci-lint run
