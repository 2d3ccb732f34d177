#!/usr/bin/env bash
# Adds what python3 -m venv needs to the clients that fetch-clients.sh has fetched, once.
set -euo pipefail
clients=${TOOLS:?run this through make}/clients
[[ -d $clients/image/usr/share/python-wheels ]] && exit
work=$(mktemp -d -p "$TOOLS")
trap 'rm -rf "$work"' EXIT
cd "$work"
python=$(readlink "$clients/image/usr/bin/python3")
apt-get -qq -o APT::Sandbox::User=root download "$python-venv" python3-pip-whl python3-setuptools-whl
for deb in *.deb; do dpkg-deb --extract "$deb" root; done
cp -a root/usr/lib/. "$clients/lib"
mv root/usr/share/python-wheels "$clients/image/usr/share"
