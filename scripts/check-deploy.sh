#!/usr/bin/env bash
# Checks the files in deploy/ with the tools that will read them. The manifests are applied as a dry
# run to a kube-apiserver on loopback, which has the real CRDs and the "restricted" pod security level.
set -euo pipefail
cd "$(dirname "$0")/.."

chart=deploy/helm/firehose
work=$(mktemp -d)
servers=()
trap 'kill -KILL "${servers[@]}" 2>/dev/null || true; wait 2>/dev/null; rm -rf "$work"' EXIT

promtool check rules deploy/alerts.yaml
promtool test rules deploy/alerts_test.yaml
docker-compose --file deploy/compose.yaml config --quiet
for values in "$chart/values.yaml" "$chart"/ci/*.yaml; do
  helm lint --strict --quiet --values "$values" "$chart"
done

read -r etcd_port peer_port api_port < <(java scripts/kafka/FreePorts.java 3)
etcd --data-dir "$work/etcd" --listen-client-urls "http://127.0.0.1:$etcd_port" --advertise-client-urls "http://127.0.0.1:$etcd_port" \
  --listen-peer-urls "http://127.0.0.1:$peer_port" --initial-advertise-peer-urls "http://127.0.0.1:$peer_port" \
  --initial-cluster "default=http://127.0.0.1:$peer_port" >"$work/log" 2>&1 &
servers+=($!)
openssl genrsa -out "$work/key.pem" 2048
token=$(openssl rand -hex 16)
echo "$token,check,check,system:masters" >"$work/tokens.csv"
kube-apiserver --etcd-servers "http://127.0.0.1:$etcd_port" --bind-address 127.0.0.1 --secure-port "$api_port" \
  --advertise-address 127.0.0.1 --endpoint-reconciler-type none --cert-dir "$work" --token-auth-file "$work/tokens.csv" \
  --service-account-issuer check --service-account-key-file "$work/key.pem" --service-account-signing-key-file "$work/key.pem" \
  --service-cluster-ip-range 10.0.0.0/24 >>"$work/log" 2>&1 &
servers+=($!)

kube() {
  kubectl --kubeconfig /dev/null --cache-dir "$work/cache" --server "https://127.0.0.1:$api_port" \
    --certificate-authority "$work/apiserver.crt" --token "$token" "$@"
}

# The CRDs of KEDA and the Prometheus Operator come from those projects' Go modules.
module_folder() {
  (cd "$work" && go mod download "$1" && go list -m -f '{{.Dir}}' "$1")
}
keda=$(module_folder github.com/kedacore/keda/v2@v2.17.2)
operator=$(module_folder github.com/prometheus-operator/prometheus-operator@v0.85.0)

deadline=$((SECONDS + 180))
until kube get --raw /readyz >/dev/null 2>&1; do
  if ((SECONDS > deadline)); then
    tail -n 30 "$work/log" >&2
    exit 1
  fi
  sleep 1
done
kube create -f "$keda/config/crd/bases/keda.sh_scaledobjects.yaml" \
  -f "$operator/example/prometheus-operator-crd/monitoring.coreos.com_podmonitors.yaml"
kube wait --for condition=established crd --all --timeout 60s
kube create namespace workers
kube label namespace workers pod-security.kubernetes.io/warn=restricted

try=(apply --namespace workers --dry-run=server --validate=strict --warnings-as-errors --filename)
kube "${try[@]}" deploy/deployment.yaml
for values in "$chart"/ci/*.yaml; do
  helm template shop "$chart" --namespace workers --values "$values" | kube "${try[@]}" -
done
