#!/bin/sh
# install-helm.sh SOURCE VERSION FOLDER: install a release of Helm, checked against the checksum beside it.
set -eu

case $(uname -m) in
x86_64) platform=linux-amd64 ;;
aarch64) platform=linux-arm64 ;;
*) platform=linux-$(uname -m) ;;
esac
url=${1%/}/helm-v${2#v}-$platform.tar.gz

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
curl --fail --silent --show-error --location --output "$work/helm.tar.gz" "$url"
expected=$(curl --fail --silent --show-error --location "$url.sha256")
if [ "$(sha256sum <"$work/helm.tar.gz")" != "${expected%% *}  -" ]; then
    echo "$url does not match its checksum. Check HELM_SOURCE." >&2
    exit 1
fi
tar -xzf "$work/helm.tar.gz" -C "$work" "$platform/helm"
install -m 755 "$work/$platform/helm" "$3/helm"
"$3/helm" version --short
