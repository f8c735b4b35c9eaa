#!/bin/sh
# Writes the man pages, the completions and the libraries' licences into an empty folder.
set -eu
out=$1
mkdir -p "$out/pages"

# This one runs here, whatever the packages are for.
GOOS='' GOARCH='' CGO_ENABLED=0 go build -trimpath -buildvcs=false -tags man -ldflags '-s -w' -o "$out/generator" ./cmd/sriovd
"$out/generator" man "$out/pages"
for page in "$out"/pages/*; do
	mkdir -p "$out/man${page##*.}"
	gzip -9n <"$page" >"$out/man${page##*.}/${page##*/}.gz"
done
"$out/generator" completion bash >"$out/sriovd"
"$out/generator" completion zsh >"$out/_sriovd"
"$out/generator" completion fish >"$out/sriovd.fish"

# The binary is static, so their terms travel with it.
CGO_ENABLED=0 go list -buildvcs=false -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/sriovd >"$out/modules"
echo "Go $(go env GOROOT)" >>"$out/modules"
LC_ALL=C sort -u "$out/modules" | while read -r module folder; do
	for terms in "$folder"/LICEN[CS]E* "$folder"/COPYING* "$folder"/NOTICE*; do
		[ -f "$terms" ] || continue
		printf '==== %s: %s\n\n' "$module" "${terms##*/}"
		cat "$terms"
		echo
	done
done >"$out/THIRD-PARTY"
