#!/bin/sh
set -eu
cd "$(dirname "$0")"
export OMP_NUM_THREADS=1 SHARDS=80
echo "scoring on $(uname -m)"
python _score.py 600 2>&1 | sed 's/^/[score] /'
echo done
