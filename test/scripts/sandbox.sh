#!/usr/bin/env bash
# sandbox.sh COMMAND...: runs a test binary as if on a machine of its own, which becomes the node.
# It has private processes, network and mounts, so all that it starts or changes ends with it.
set -euo pipefail

if [[ -z ${TRUSTLOOM_SANDBOX:-} ]]; then
  [[ $EUID == 0 ]] || { echo "the end-to-end tests need root" >&2 && exit 1; }
  TRUSTLOOM_SANDBOX=$(mktemp -d)
  export TRUSTLOOM_SANDBOX
  trap 'rm -rf "$TRUSTLOOM_SANDBOX"' EXIT
  unshare --pid --net --mount --uts --ipc --fork --kill-child --mount-proc "$0" "$@"
  exit
fi

private() { mkdir -p "$TRUSTLOOM_SANDBOX/$1" && echo "$TRUSTLOOM_SANDBOX/$1"; }

# Writes to the node's files, its trust store among them, go to a layer that is thrown away.
# containerd and the kubelet make folders for plugins in /opt and /usr/libexec.
for folder in /etc /opt /usr/libexec /usr/local/share /var/lib; do
  mount -t overlay -o "lowerdir=$folder,upperdir=$(private "upper$folder"),workdir=$(private "work$folder")" sandbox "$folder"
done
# Overlays do not stack, so these need the real file system under them.
for folder in /var/lib/containerd /var/lib/kubelet /var/log; do
  mkdir -p "$folder"
  mount --bind "$(private "plain$folder")" "$folder"
done
mount -t tmpfs sandbox /run

# A kubelet sets these at start, and no namespace covers them. It gets copies to write to.
for setting in /proc/sys/{vm/{overcommit_memory,panic_on_oom},kernel/{panic,panic_on_oops,keys/root_max{keys,bytes}}}; do
  copy=$(mktemp -p /run)
  cat "$setting" >"$copy"
  mount --bind "$copy" "$setting"
done
mount --make-rshared /

# The node's address and the kubernetes Service's are both local, so there is no need for kube-proxy.
ip link add node0 type bridge
ip address add 192.0.2.1/24 dev node0
ip address add 10.96.0.1/32 dev node0
ip link set lo up
ip link set node0 up
ip route add default dev node0

# Not exec: as process 1, this shell collects the container shims that lose their parent.
"$@" &
wait $!
