#!/bin/sh
# `make install`. Usage: install.sh BINARY DESTDIR PREFIX SYSTEMDDIR
set -eu
manuals=$(mktemp -d)
trap 'rm -rf "$manuals"' EXIT
packaging/manuals.sh "$manuals"
packaging/stage.sh "$1" "$manuals" "$2" "$3" "$4"
[ -n "$2" ] || echo "To start it, or to go on with this version: systemctl daemon-reload && systemctl enable sriovd && systemctl restart sriovd"
