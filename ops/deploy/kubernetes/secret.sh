#!/bin/sh
# Prints the Secret that the pods mount, from a cluster directory whose nodes are
# named quorumgate-0, quorumgate-1 and so on. It includes only the keys that nodes need.
set -eu
cluster_directory=${1:-quorumgate-cluster}
set --
for file in ca.pem gossip.key ledger.key policy.pub; do
  set -- "$@" "--from-file=$file=$cluster_directory/$file"
done
for node in "$cluster_directory"/quorumgate-[0-9]*/; do
  for file in config.yaml node.pem node.key; do
    set -- "$@" "--from-file=$(basename "$node").$file=$node$file"
  done
done
exec kubectl create secret generic quorumgate --dry-run=client --output yaml "$@"
