#!/bin/bash
# Makes app.js, app.css, export.js and licenses.txt. Usage, from the checkout: bundle.sh ESBUILD OUTPUT_FOLDER
# The folder node_modules lies beside ESBUILD.
set -euo pipefail
libraries=$(dirname "$1")/node_modules
NODE_PATH=$libraries "$1" app=dashboard/src/main.tsx export=dashboard/src/export.tsx \
  --bundle --minify --format=esm --target=es2022 \
  --preserve-symlinks --legal-comments=none --log-level=warning --outdir="$2"
for license in "$libraries"/*/LICENSE; do
  printf '==== %s\n\n' "$(basename "$(dirname "$license")")"
  cat "$license"
  echo
done >"$2/licenses.txt"
