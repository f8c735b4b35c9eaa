#!/bin/sh
# Prints a version that dpkg and rpm both accept and sort alike: the argument, or else one from git.
#
#   tag v1.2.0            1.2.0
#   tag v1.2.0-rc.1       1.2.0~rc.1               sorts before 1.2.0
#   3 commits after it    1.2.0~rc.1+git3.1a2b3c4d
#   57 commits, no tag    0.0.0+git57.1a2b3c4d
set -eu

from_git() {
	# An unpacked archive may lie inside someone else's repository.
	if [ ! -e .git ] || ! commit=$(git rev-parse --verify --quiet HEAD); then
		echo 0.0.0
		return
	fi
	if tag=$(git describe --tags --abbrev=0 --match 'v[0-9]*' 2>/dev/null); then
		count=$(git rev-list --count "refs/tags/$tag..HEAD")
	else
		tag=0.0.0 count=$(git rev-list --count HEAD)
	fi
	dirty=
	[ -z "$(git --no-optional-locks status --porcelain --untracked-files=no)" ] || dirty=.dirty
	if [ "$count$dirty" = 0 ]; then
		echo "$tag"
	else
		printf '%s+git%s.%.8s%s\n' "$tag" "$count" "$commit" "$dirty"
	fi
}

given=${1:-$(from_git)}
version=$(printf %s "${given#v}" | tr - '~')
case $version in
'' | [!0-9]* | *[!0-9A-Za-z.+~]* | *..*)
	echo "\"$given\" cannot be a package's version; write it like 1.2.0 or 1.2.0-rc.1" >&2
	exit 2
	;;
esac
echo "$version"
