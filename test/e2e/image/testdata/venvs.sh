#!/bin/sh
# venvs.sh URL: makes twenty virtual environments, and has each fetch a page the moment that it has requests.
# Half are in the container's own layer, and half in an emptyDir.
unset PYTHONPATH REQUESTS_CA_BUNDLE
export PIP_INDEX_URL="$1/simple" PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONPYCACHEPREFIX=/var/cache/__pycache__
fetch="import requests; print(requests.get('$1/hello').text)"
ten_in() {
  mkdir -p "$1" && cd "$1" || return
  python3 -m venv v && v/bin/pip install requests && v/bin/python -c "$fetch"
  # Installing pip takes most of the time, so the others borrow the first one's.
  for n in 2 3 4 5 6 7 8 9 10; do
    python3 -m venv --without-pip $n && v/bin/pip --python $n/bin/python install --no-compile requests && $n/bin/python -c "$fetch"
  done
}
ten_in /home/app/jobs &
ten_in /tmp/jobs
wait $!
