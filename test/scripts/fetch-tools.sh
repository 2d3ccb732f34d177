#!/usr/bin/env bash
# fetch-tools.sh GROUP...: puts the programs that a make target needs in $TOOLS/bin, once.
# A group with a version, such as containerd-1.7, goes in $TOOLS/GROUP/bin instead.
set -euo pipefail
kubernetes=1.34
bin=${TOOLS:?run this through make}/bin
mkdir -p "$bin"

fail() { echo "$*" >&2 && exit 1; }
have() { for program; do [[ -x $bin/$program ]] || return 1; done; }
has_micromamba() { command -v micromamba >/dev/null; }
go_install() { GOBIN=$bin CGO_ENABLED=0 go install "$1"; }

conda() { # FOLDER PACKAGE...
  local folder=$TOOLS/$1
  echo "fetching ${*:2}" >&2
  rm -rf "$folder"
  micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "${@:2}" >/dev/null
}

link() { # FOLDER PROGRAM...
  for program in "${@:2}"; do ln -sf "$1/$program" "$bin/$program"; done
}

control-plane() {
  if [[ ${KUBEBUILDER_ASSETS:-$bin} != "$bin" ]]; then
    command -v helm >/dev/null || go_install helm.sh/helm/v4/cmd/helm@v4.2.1
  elif have etcd kube-apiserver kubectl helm; then
    return
  elif has_micromamba; then
    conda server "kubernetes-server=$kubernetes" "kubernetes-client=$kubernetes" etcd 'kubernetes-helm=4.2'
    link "$TOOLS/server/bin" etcd kube-apiserver kube-controller-manager kube-scheduler kubectl helm
  else
    go_install sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.25.3
    assets=$("$bin/setup-envtest" use "$kubernetes.x" --bin-dir "$TOOLS/envtest" -p path)
    link "$assets" etcd kube-apiserver kubectl
    go_install helm.sh/helm/v4/cmd/helm@v4.2.1
  fi
}

node() {
  for program in containerd ctr runc buildah busybox ip iptables unshare prometheus promtool /usr/lib/cni/bridge; do
    command -v "$program" >/dev/null || fail "make e2e needs $program; .ci/run lists the Debian packages"
  done
  have kubeadm kubelet kube-controller-manager kube-scheduler helm3 && return
  has_micromamba || fail "make e2e needs micromamba, to fetch the kubelet from conda-forge"
  conda node "kubernetes-node=$kubernetes" "kubernetes-server=$kubernetes" 'kubernetes-helm=3.15'
  link "$TOOLS/node/bin" kubeadm kubelet kube-controller-manager kube-scheduler
  ln -sf "$TOOLS/node/bin/helm" "$bin/helm3"
}

# The tests hand what trustloom writes to a real JVM and a real OpenSSL. A machine's own may be old, or built without some ciphers.
clients() {
  jdk
  openssl_program
}

jdk() {
  if have java javac keytool; then
    return
  elif has_micromamba; then
    conda jdk openjdk=21
    link "$TOOLS/jdk/bin" java javac keytool
  else
    temurin
  fi
}

# OpenSSL's makers publish no binaries. So without micromamba the machine's own must do, and is checked first.
openssl_program() {
  if have openssl; then
    return
  elif has_micromamba; then
    conda openssl openssl=3.5
    link "$TOOLS/openssl/bin" openssl
    return
  fi
  local cipher fix="install micromamba and one is fetched, or put a full build first on your PATH"
  [[ $(openssl version 2>/dev/null) == "OpenSSL 3."* ]] || fail "make test needs OpenSSL 3; $fix"
  for cipher in DHE-RSA-AES128-GCM-SHA256 DHE-RSA-CAMELLIA128-SHA AES128-CCM; do
    openssl ciphers "$cipher" &>/dev/null || fail "make test needs the cipher $cipher, which $(command -v openssl) lacks; $fix"
  done
}

temurin() {
  local machine
  echo "fetching a JDK from Adoptium" >&2
  machine=$(go env GOOS GOARCH | sed 's/darwin/mac/; s/amd64/x64/; s/arm64/aarch64/' | paste -sd / -)
  rm -rf "$TOOLS/jdk" && mkdir "$TOOLS/jdk"
  curl --fail --silent --show-error --location "https://api.adoptium.net/v3/binary/latest/21/ga/$machine/jdk/hotspot/normal/eclipse" | tar -xzC "$TOOLS/jdk" ||
    fail "make test cannot fetch a JDK from Adoptium; install micromamba, or link java, javac and keytool of a JDK 21 into $bin"
  link "$(dirname "$(find "$TOOLS/jdk" -name javac -type f)")" java javac keytool
}

neighbours() {
  have argocd redis-server && return
  has_micromamba || fail "make neighbours needs micromamba, to fetch Argo CD and Redis from conda-forge"
  conda neighbours argocd-cli=3.4 redis-server
  link "$TOOLS/neighbours/bin" argocd redis-server
}

lint() {
  if have golangci-lint; then
    return
  elif has_micromamba; then
    conda lint golangci-lint=2.12.2
    link "$TOOLS/lint/bin" golangci-lint
  else
    go_install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
  fi
}

generator() { have controller-gen || go_install sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0; }

# Unpacks a package of another Debian suite. apt gets lists of its own, so the machine's packages stay as they are.
debian() ( # FOLDER SUITE PACKAGE
  echo "fetching $3 from Debian $2" >&2
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep '/debian/$' | sed -n 1p) ||
    fail "make e2e fetches $3 from Debian, and apt has no Debian mirror; E2E_CONTAINERD=1.6 uses the installed one"
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  cd "$work"
  mkdir -p lists/partial "$1"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $2 main" >sources.list
  apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=/dev/null
    -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o APT::Sandbox::User=root)
  "${apt[@]}" update
  "${apt[@]}" download "$3"
  dpkg-deb --extract ./*.deb "$1"
)

# Only the daemon and its shim change. The tests keep the installed ctr, since its flags differ between versions.
containerd_version() {
  local folder=$TOOLS/containerd-$1 suite found
  case $1 in
    2) suite=sid ;;
    1.7) suite=trixie ;;
    1.6) suite= ;;
    *) fail "E2E_CONTAINERD is '$1'; use 2, 1.7 or 1.6" ;;
  esac
  if [[ $suite && ! -x $folder/bin/containerd ]]; then
    debian "$folder" "$suite" containerd
    mkdir -p "$folder/bin"
    ln -sf "$folder"/usr/bin/{containerd-shim-runc-v2,containerd} "$folder/bin"
  fi
  found=$(PATH=$folder/bin:$PATH containerd --version)
  [[ $found =~ \ v?"$1". ]] || fail "E2E_CONTAINERD is $1, but ${suite:-this machine} has $found"
}

kubernetes_version() {
  [[ $1 =~ ^1\.[0-9]+$ ]] || fail "E2E_KUBERNETES is '$1'; use a minor version, such as 1.30"
  [[ $1 == "$kubernetes" || -x $TOOLS/kubernetes-$1/bin/kubelet ]] ||
    conda "kubernetes-$1" "kubernetes-server=$1" "kubernetes-node=$1" "kubernetes-client=$1"
}

helm_version() {
  case $1 in
    4) ;;
    3) mkdir -p "$TOOLS/helm-3/bin" && ln -sf "$bin/helm3" "$TOOLS/helm-3/bin/helm" ;;
    *) fail "E2E_HELM is '$1'; use 4 or 3" ;;
  esac
}

for group; do
  case $group in
    containerd-* | kubernetes-* | helm-*) "${group%%-*}_version" "${group#*-}" ;;
    *) "$group" ;;
  esac
done
