#!/usr/bin/env bash
# Builds the Dockerfile on a Debian base made here, without a registry or a Docker engine.
# Leaves base.image and neuroserve.image, for `ctr images import` or `docker load`, in FOLDER.
set -euo pipefail
folder=$(realpath -m "${1:?usage: build-image.sh FOLDER}")
cd "$(dirname "$0")/../.."
mkdir -p "$folder"
buildah() { command buildah --storage-driver vfs --root "$folder/storage" --runroot "$folder/run" "$@"; }
trap 'rm -rf "$folder/storage" "$folder/run"' EXIT

[ -f "$folder/base.tar" ] ||
  mmdebstrap --variant=apt --include=python3,python3-venv,ca-certificates bookworm "$folder/base.tar"
base=$(buildah from scratch)
buildah add --quiet "$base" "$folder/base.tar" /
# It sleeps, so that it can hold a pod's namespaces too.
buildah config --env PATH=/usr/sbin:/usr/bin:/sbin:/bin --cmd "sleep infinity" "$base"
buildah commit --quiet --rm "$base" localhost/base:test

buildah bud --isolation chroot --pull-never --build-arg BASE=localhost/base:test \
  --secret id=ca,src=/etc/ssl/certs/ca-certificates.crt --tag localhost/neuroserve:test .
for name in base neuroserve; do
  rm -f "$folder/$name.image"
  buildah push --quiet "localhost/$name:test" "docker-archive:$folder/$name.image:localhost/$name:test"
done
