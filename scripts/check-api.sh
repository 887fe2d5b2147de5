#!/usr/bin/env bash
# Fails if an exported package has changed in a way that breaks a program written for a release.
#
#   scripts/check-api.sh                  compares this tree with each listing in testdata/api
#   scripts/check-api.sh --record COMMIT  adds the listing of a released commit
#
# The listings are checked in, so that the check also works in a clone without history.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
module=$(go list -m)
packages=(auth parser record template sink/http sink/kafka sink/log)

GOBIN=$root/.tools/bin go install golang.org/x/exp/cmd/apidiff@v0.0.0-20261211212107-2c960c75c82f
apidiff=$root/.tools/bin/apidiff

if [[ ${1:-} == --record ]]; then
  release=$(mktemp -d)
  trap 'rm -rf "$release"' EXIT
  git archive "$2" | tar -x -C "$release"
  mkdir -p "testdata/api/$2"
  for package in "${packages[@]}"; do
    (cd "$release" && GOFLAGS=-trimpath "$apidiff" -w "$root/testdata/api/$2/${package//\//-}" "$module/$package")
  done
  exit
fi

status=0
for release in testdata/api/*; do
  for listing in "$release"/*; do
    # A release has listings only for the packages that it contained.
    package=${listing##*/}
    package=${package//-//}
    # apidiff exits with 0 even when it finds changes, so check its output instead.
    changes=$("$apidiff" -incompatible "$listing" "$module/$package")
    if [[ -n $changes ]]; then
      printf '%s is not compatible with %s:\n%s\n' "$package" "${release##*/}" "$changes" >&2
      status=1
    fi
  done
done
exit $status
