#!/bin/sh
# Installs n8n or the MCP Inspector under .tools/, with the Node.js that both need.
# Usage, from the repository's root: examples/n8n/install.sh n8n|inspector
set -eu

NODE=nodejs=24
N8N=n8n@2.41.1
INSPECTOR=@modelcontextprotocol/inspector@2.12.0

case "${1:-}" in
    n8n) package=$N8N ;;
    inspector) package=$INSPECTOR ;;
    *) echo "usage: $0 n8n|inspector" >&2; exit 2 ;;
esac

node=$PWD/.tools/node
home=$PWD/.tools/$1
[ "$(cat "$home/installed" 2>/dev/null)" != "$package" ] || exit 0

if [ ! -x "$node/bin/node" ]; then
    command -v micromamba >/dev/null || { echo "install micromamba: it fetches $NODE" >&2; exit 2; }
    micromamba create --yes --quiet --prefix "$node" --channel conda-forge "$NODE"
fi
PATH=$node/bin:$PATH

mkdir -p "$home"
cd "$home"
echo '{"private": true}' > package.json
npm install --ignore-scripts --no-audit --no-fund --loglevel=error --save-exact "$package"
if [ "$1" = n8n ]; then
    # Built against the local headers, so that nothing is fetched from outside the registry.
    CFLAGS=-O0 CPLUS_INCLUDE_PATH=$node/include npm_config_nodedir=$node \
        npm_config_build_from_source=true npm rebuild sqlite3
fi
echo "$package" > installed
