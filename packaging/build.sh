#!/bin/sh
# `make packages`. It takes VERSION, ARCHES, FORMATS, DIST, NFPM, MAINTAINER and SOURCE_DATE_EPOCH from the environment.
set -eu
umask 022
export LC_ALL=C TZ=UTC

for arch in $ARCHES; do
	case $arch in amd64 | arm64) ;; *) echo "ARCHES: \"$arch\" is neither amd64 nor arm64" >&2 && exit 2 ;; esac
done
for format in $FORMATS; do
	case $format in deb | rpm | tar | bin) ;; *) echo "FORMATS: \"$format\" is none of deb, rpm, tar and bin" >&2 && exit 2 ;; esac
done
VERSION=$(packaging/version.sh "$VERSION")
export VERSION

source=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/out" "$DIST"
packaging/manuals.sh "$work/manuals"
ln -s "$source/packaging" "$work/packaging"
cat >"$work/changelog.yaml" <<END
- semver: "$VERSION-1"
  date: $(date -d "@$SOURCE_DATE_EPOCH" +%FT%TZ)
  packager: "$MAINTAINER"
  deb: {urgency: medium, distributions: [stable]}
  changes:
    - note: Build this version of sriovd.
END
cat packaging/nfpm.yaml >"$work/nfpm.yaml"
for page in "$work"/manuals/man8/*; do
	page=/usr/share/man/man8/${page##*/}
	echo "  - {packager: rpm, type: doc, src: root$page, dst: $page}"
done >>"$work/nfpm.yaml"
install -m 644 packaging/deb/copyright "$work/copyright"
gzip -9n <"$work/manuals/THIRD-PARTY" >"$work/THIRD-PARTY.gz"

for ARCH in $ARCHES; do
	export ARCH
	GOOS=linux GOARCH=$ARCH CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags "-s -w -X main.version=$VERSION" -o "$work/sriovd" ./cmd/sriovd
	for format in $FORMATS; do
		rm -rf "$work/root"
		case $format in
		bin) # Ignition fetches a file, and unpacks no archive.
			install -m 755 "$work/sriovd" "$work/out/sriovd_${VERSION}_linux_$ARCH"
			;;
		tar)
			packaging/stage.sh "$work/sriovd" "$work/manuals" "$work/root" /usr/local /usr/local/lib/systemd
			# It holds no folders, so that unpacking changes none that is there, or is a link.
			(cd "$work/root/usr/local" && find . -type f -printf '%P\n' | sort |
				tar -c --format=ustar --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -f "$work/tar" -T -)
			gzip -n <"$work/tar" >"$work/out/sriovd_${VERSION}_linux_$ARCH.tar.gz"
			;;
		*)
			packaging/stage.sh "$work/sriovd" "$work/manuals" "$work/root" /usr /usr/lib/systemd
			find "$work/root" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
			(cd "$work" && "$NFPM" package --config nfpm.yaml --packager "$format" --target out >/dev/null)
			;;
		esac
	done
done

(cd "$work/out" && sha256sum sriovd* >SHA256SUMS && sha512sum sriovd* >SHA512SUMS)
for file in "$work"/out/*; do
	mv -f "$file" "$DIST/"
	echo "$DIST/${file##*/}"
done
