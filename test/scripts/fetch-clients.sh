#!/usr/bin/env bash
# Fills $TOOLS/clients, once, with ten TLS clients and Debian's trust store, for test/e2e/image.
# Packages are only unpacked, so the machine stays as it is. The folder image becomes the image, and
# lib and node, which are large and hold no store, are mounted into its pods.
set -euo pipefail
clients=${TOOLS:?run this through make}/clients
[[ -d $clients ]] && exit
echo "fetching TLS clients from Debian and conda-forge" >&2
source=$PWD/test/e2e/image/testdata
work=$(mktemp -d -p "$TOOLS")
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p debs/partial root/usr/{bin,sbin,lib,lib64} root/opt/{probe,node/bin,node/lib,venv/lib/python3/site-packages}
for folder in bin sbin lib lib64; do ln -s "usr/$folder" "root/$folder"; done

# Debian patches Node and requests to read the system store. Most images hold unpatched ones.
micromamba create --yes --quiet --prefix "$work/conda" --override-channels --channel conda-forge nodejs requests >/dev/null &
touch status
apt-get -qq -o "Dir::State::status=$work/status" -o "Dir::Cache::archives=$work/debs" -o APT::Sandbox::User=root \
  install --yes --download-only --no-install-recommends \
  ca-certificates curl wget git apt python3 ruby php-cli php-curl default-jre-headless >/dev/null
for deb in debs/*.deb; do
  dpkg-deb --fsys-tarfile "$deb" | tar -x -C root --keep-directory-symlink \
    --exclude='./usr/share/'{doc,man,locale,perl,zoneinfo,ri} --exclude='./usr/lib/*/'{perl,gconv} --exclude='*.jsa'
done
wait $!
cp conda/bin/node root/opt/node/bin
ldd conda/bin/node | grep -o "$work/conda/[^ ]*" | xargs cp -L -t root/opt/node/lib
packages=(conda/lib/python3.*/site-packages)
cp -rL "${packages[0]}"/{requests,urllib3,idna,certifi,charset_normalizer} root/opt/venv/lib/python3/site-packages
# The image has Debian's JVM, which may be older than the compiler.
javac --release 11 -d root/opt/probe "$source/Get.java"

# What the packages' own scripts would have done.
cp "$(command -v busybox)" root/usr/bin
for applet in $(busybox --list); do
  [[ -e root/usr/bin/$applet ]] || ln -s busybox "root/usr/bin/$applet"
done
(cd root/usr/bin && ln -sf php[0-9]* php && ln -sf ../lib/jvm/default-java/bin/java java)
install -d -m 1777 root/tmp
rm -f root/etc/ca-certificates/update.d/*
(cd root/usr/share/ca-certificates && ls mozilla/*.crt) >root/etc/ca-certificates.conf
mkdir -p root/dev && touch root/dev/null
chroot root /usr/sbin/update-ca-certificates >/dev/null 2>&1
rm -r root/dev

mkdir result
mv root/usr/lib root/opt/node result
mv root result/image
mv result "$clients"
