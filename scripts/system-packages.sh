#!/bin/sh
# Installs the Debian packages that are missing. "run" is for rowferry and its demo; "test" adds the tests' own,
# and "clients" Java's too.
set -eu

wanted="ca-certificates python3 python3-venv libodbc2 libodbcinst2 libltdl7 libgssapi-krb5-2"
command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || wanted="$wanted postgresql"
[ "$1" = run ] || wanted="$wanted chromium-headless-shell git pgbouncer redis-server"
[ "$1" = run ] || command -v npm >/dev/null || wanted="$wanted npm"
[ "$1" != clients ] || wanted="$wanted libpostgresql-jdbc-java"
[ "$1" != clients ] || command -v javac >/dev/null || wanted="$wanted default-jdk-headless"

if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu, so install the counterparts of these yourself: $wanted" >&2
    exit 0
fi

missing=""
for package in $wanted; do
    [ "$(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
        missing="$missing $package"
done
[ -n "$missing" ] || exit 0

as_root=""
if [ "$(id -u)" -ne 0 ]; then
    command -v sudo >/dev/null || {
        echo "Packages are missing, and there is no sudo. As root, run: apt-get install$missing" >&2
        exit 1
    }
    as_root=sudo
fi
echo "Installing$missing"
$as_root apt-get update -qq
# shellcheck disable=SC2086
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends $missing >/dev/null
