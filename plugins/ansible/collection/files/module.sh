#!/bin/sh
# WANT_JSON
PATH=$PATH:/usr/local/bin:/usr/local/sbin:/usr/bin:/usr/sbin
binary=$(command -v "${NUCLEON_BINARY:-nucleon}") && [ -x "$binary" ] && exec "$binary" ansible module @MODULE@ "$1"
echo '{"failed": true, "changed": false, "rc": 1,
  "msg": "nucleon is not installed on this node. Install it with the role nucleon.net.node, or set NUCLEON_BINARY to its path.",
  "error": {"code": "missing-program", "message": "nucleon is not installed on this node", "hint": "Use the role nucleon.net.node."}}'
exit 1
