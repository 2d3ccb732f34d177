#!/usr/bin/env bash
# Builds the images for make e2e into .build/images, pulling none. An image is built again only if its inputs have changed.
set -euo pipefail
images=$PWD/.build/images
scratch=$(mktemp -d)
trap 'wait; rm -rf "$scratch"' EXIT
mkdir -p "$images"

store() { buildah --root "$work/storage" --runroot "$work/run" --storage-driver vfs "$@"; }
build() { store build --quiet --isolation chroot --pull-never --format docker --tag "$@" >/dev/null; }
save() { store push --quiet "$1" "docker-archive:$work/image.tar:$1"; }

# The Dockerfile's builder is an image of a shell, with the local Go and its caches mounted in.
trustloom_image() {
  mkdir -p "$work/builder/"{bin,tmp}
  cp "$(command -v busybox)" "$work/builder/bin/sh"
  cat >"$work/builder/Dockerfile" <<END
FROM scratch
COPY . /
ENV PATH=/goroot/bin GOROOT=/goroot GOCACHE=/gocache GOMODCACHE=/gomodcache GOPROXY=off GOFLAGS="${GOFLAGS:-}" HOME=/tmp
END
  build localhost/builder "$work/builder"
  build e2e.test/trustloom:e2e --build-arg BUILDER=localhost/builder \
    --volume "$(go env GOROOT):/goroot:ro" --volume "$(go env GOMODCACHE):/gomodcache:ro" \
    --volume "$(go env GOCACHE):/gocache" .
  save e2e.test/trustloom:e2e
  cp --remove-destination "$(store mount "$(store from --pull-never e2e.test/trustloom:e2e)")/trustloom" "$images/"
}

# A release's image is its Dockerfile's last stage, around the binary from build-releases.sh.
release_image() { # COMMIT
  mkdir "$work/context"
  install -m 0755 ".build/releases/$1/trustloom" "$work/context"
  sed -n '/^FROM scratch/,$p' ".build/releases/$1/Dockerfile" | sed 's/--from=build //' >"$work/context/Dockerfile"
  build "e2e.test/trustloom:$1" "$work/context"
  save "e2e.test/trustloom:$1"
}

probe_image() {
  mkdir -p "$work/probe/"{bin,tmp}
  go build -o "$work/probe/bin/probe" ./test/e2e/probe
  cp --remove-destination "$work/probe/bin/probe" "$images/"
  cp "$(command -v busybox)" "$work/probe/bin/"
  for applet in sh cat env ls sleep true; do ln -s busybox "$work/probe/bin/$applet"; done
  chmod 1777 "$work/probe/tmp"
  cat >"$work/probe.Dockerfile" <<END
FROM scratch
COPY . /
ENV PATH=/bin
CMD ["probe", "idle"]
END
  build e2e.test/probe:e2e --file "$work/probe.Dockerfile" "$work/probe"
  save e2e.test/probe:e2e
}

# Compiles a program's packages, and prints ids that change whenever one of them does.
package_ids() { go list -deps -export -f '{{.BuildID}}' "$1"; }

# Runs COMMAND in the background to make NAME.tar, unless the one that is there came from the same inputs.
builds=()
update() { # NAME INPUTS COMMAND...
  local image=$images/$1 work=$scratch/$1 digest
  digest=$(cat "$0" "$(command -v busybox)" - <<<"$2" | sha256sum)
  [[ -f $image.tar && -f $image.inputs && $(<"$image.inputs") == "$digest" ]] && return
  rm -f "$image.inputs"
  mkdir "$work"
  { "${@:3}"; mv "$work/image.tar" "$image.tar"; echo "$digest" >"$image.inputs"; } &
  builds+=($!)
}

inputs=$(cat Dockerfile .dockerignore && package_ids ./cmd/trustloom)
update trustloom "$inputs" trustloom_image
inputs=$(package_ids ./test/e2e/probe)
update probe "$inputs" probe_image
for release in .build/releases/*; do
  commit=${release##*/}
  update "trustloom-$commit" "$commit" release_image "$commit"
done

for build in "${builds[@]}"; do wait "$build"; done
