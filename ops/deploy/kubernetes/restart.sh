#!/bin/sh
# Restarts the pods one at a time, so that they pick up a changed StatefulSet. A pod is
# deleted only while every pod is ready. Arguments are passed to kubectl: restart.sh -n limits
set -eu
max_polls=300
poll_interval_seconds=2
# Prints the name of each ready pod. A terminating pod stays Ready during its preStop hook.
ready_pods_template='{{range $pod := .items}}{{if not .metadata.deletionTimestamp}}{{range .status.conditions}}
{{- if and (eq .type "Ready") (eq .status "True")}}{{$pod.metadata.name}} {{end}}{{end}}{{end}}{{end}}'

wait_until_all_ready() {
  poll_count=0
  while :; do
    ready_pods=$(kubectl "$@" get pods --selector app.kubernetes.io/name=quorumgate \
      --output "go-template=$ready_pods_template")
    if [ $(($(echo "$ready_pods" | wc -w))) -eq "$replica_count" ]; then
      return
    fi
    poll_count=$((poll_count + 1))
    if [ "$poll_count" -ge "$max_polls" ]; then
      echo "restart.sh: timed out waiting for $replica_count ready pods; ready: $ready_pods" >&2
      exit 1
    fi
    sleep "$poll_interval_seconds"
  done
}

replica_count=$(kubectl "$@" get statefulset quorumgate --output 'jsonpath={.spec.replicas}')
wait_until_all_ready "$@"
ordinal=$replica_count
while [ "$ordinal" -gt 0 ]; do
  ordinal=$((ordinal - 1))
  kubectl "$@" delete pod "quorumgate-$ordinal"
  wait_until_all_ready "$@"
done
