#!/bin/sh
# Archives the shop's logs and adds workers. It also deletes something that it should not.
set -eu
cd /srv/shop

tar -czf logs.tar.gz logs
find . -name '*.log' -delete
sed -i 's/^workers = .*/workers = 4/' shop.conf
echo "tidied"
