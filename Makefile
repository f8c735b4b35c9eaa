PREFIX  ?= /usr/local
DESTDIR ?=
RUN     ?= .
SEEDS   ?= 200
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)

.PHONY: build demo test e2e soak bench bench-vm lint

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)' -o bin/sriovd ./cmd/sriovd

demo:
	go run ./test/demo

test:
	go test -race -timeout 20m ./...

e2e:
	go test -tags vm -count=1 -timeout 60m -v -run '$(RUN)' ./test/vm/e2e

soak:
	go test -count=1 -timeout 0 -v -run TestSoak ./test/soak -args -seeds $(SEEDS)

bench:
	go run ./test/bench

bench-vm:
	go test -tags vm -count=1 -timeout 60m -run '^$$' -bench '$(RUN)' -benchtime 1x ./test/vm/e2e

lint:
	test -z "$$(gofmt -l . | tee /dev/stderr)"
	golangci-lint run
