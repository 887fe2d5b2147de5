#!/usr/bin/env bash
# Installs what the checks need besides Go. Debian packages are installed system-wide, and the rest
# in .tools/. It needs root and micromamba. It skips whatever is already installed.
set -euo pipefail
cd "$(dirname "$0")/.."

debian=(buildah busybox-static ca-certificates chromium curl gcc kcat libc6-dev maven nginx-light
  openjdk-17-jdk-headless openssl procps shellcheck wrk)
conda=(docker-compose=5.5 etcd=3.4 golangci-lint=2.12 kubernetes-client=1.34 kubernetes-helm=4.2 kubernetes-server=1.34)

missing=()
for package in "${debian[@]}"; do
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
if ((${#missing[@]})); then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    -o DPkg::Lock::Timeout=600 "${missing[@]}"
fi

if [[ $(cat .tools/conda/packages 2>/dev/null) != "${conda[*]}" ]]; then
  rm -rf .tools/conda
  micromamba create --quiet --yes --prefix "$PWD/.tools/conda" --override-channels --channel conda-forge "${conda[@]}"
  echo "${conda[*]}" >.tools/conda/packages
fi

# conda-forge's prometheus package has no promtool, so it comes from Debian's package. That package
# is only unpacked, because installing it would start a server.
if [[ ! -x .tools/prometheus/usr/bin/promtool ]]; then
  apt-get update -qq
  (cd .tools && apt-get download -qq -o APT::Sandbox::User=root prometheus &&
    dpkg-deb --extract prometheus_*.deb prometheus && rm prometheus_*.deb)
fi
ln -sf ../../prometheus/usr/bin/promtool .tools/conda/bin/

scripts/kafka/kafka.sh install
go mod download
