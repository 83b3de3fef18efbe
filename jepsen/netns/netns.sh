#!/bin/sh
# Creates a network namespace for each node, and cuts the links between them.
# Needs root, iproute2 and nftables. It changes only namespaces that it created.
set -eu

prefix=${QUORUMGATE_NETNS:-quorumgate}
owner_alias=made-by-quorumgate-netns

usage() {
	cat >&2 <<EOF
usage: netns.sh COMMAND
  up [COUNT]        create n1 at 10.77.0.1, n2 at 10.77.0.2 and so on (default 3), and hub
  exec NODE CMD...  run a command in a node, or in hub, which always reaches every node
  isolate NODE      drop all packets between NODE and the other nodes
  cut FROM TO       drop the packets that FROM sends to TO
  lose PERCENT      drop this percentage of the packets between nodes
  heal              undo isolate, cut and lose
  down              remove the namespaces
QUORUMGATE_NETNS is the prefix of the namespace names (currently $prefix).
EOF
	exit 2
}

fail() {
	echo "netns.sh: $*" >&2
	exit 1
}

is_owned() { ip -n "$prefix-$1" link show lo 2>/dev/null | grep -q "alias $owner_alias\$"; }

require_owned() { is_owned "$1" || fail "$prefix-$1 is not a namespace that 'up' created"; }

list_nodes() {
	for number in 1 2 3 4 5 6 7 8 9; do
		if [ -e "/run/netns/$prefix-n$number" ] && is_owned "n$number"; then echo "n$number"; fi
	done
}

create_namespace() {
	ip netns add "$prefix-$1"
	ip -n "$prefix-$1" link set lo up alias "$owner_alias"
}

# Packets are dropped at the receiver, so that the sender gets no error.
add_drop_rule() { ip netns exec "$prefix-$1" nft add rule ip faults input "$2" drop; }

cut_link() {
	require_owned "$1"
	require_owned "$2"
	add_drop_rule "$2" "ip saddr 10.77.0.${1#n}"
}

create_network() {
	case $1 in [1-9]) ;; *) fail "the count of nodes must be from 1 to 9, not '$1'" ;; esac
	for name in hub $(seq -f 'n%g' "$1"); do
		[ ! -e "/run/netns/$prefix-$name" ] || fail "$prefix-$name exists: run 'down', or set QUORUMGATE_NETNS"
	done
	create_namespace hub
	ip -n "$prefix-hub" link add name switch up type bridge
	ip -n "$prefix-hub" address add 10.77.0.254/24 dev switch
	for node in $(seq -f 'n%g' "$1"); do
		create_namespace "$node"
		ip -n "$prefix-hub" link add "$node" master switch up type veth peer name eth0 netns "$prefix-$node"
		ip -n "$prefix-$node" address add "10.77.0.${node#n}/24" dev eth0
		ip -n "$prefix-$node" link set eth0 up
		ip netns exec "$prefix-$node" nft 'add table ip faults; add chain ip faults input { type filter hook input priority 0; }'
	done
}

case ${1:-}:$# in
up:[12] | exec:* | isolate:2 | cut:3 | lose:2 | heal:1 | down:1) ;;
*) usage ;;
esac
[ "$(id -u)" = 0 ] || fail "network namespaces need root"
command -v ip >/dev/null && command -v nft >/dev/null || fail "install iproute2 and nftables"

case $1 in
up) create_network "${2:-3}" ;;
exec)
	[ $# -ge 3 ] || usage
	require_owned "$2"
	namespace=$prefix-$2
	shift 2
	exec ip netns exec "$namespace" "$@"
	;;
isolate)
	require_owned "$2"
	for node in $(list_nodes); do
		[ "$node" = "$2" ] || { cut_link "$2" "$node" && cut_link "$node" "$2"; }
	done
	;;
cut) cut_link "$2" "$3" ;;
lose)
	case $2 in [1-9] | [1-9][0-9]) ;; *) fail "the loss must be from 1 to 99 percent, not '$2'" ;; esac
	require_owned hub
	for node in $(list_nodes); do
		add_drop_rule "$node" "iifname eth0 ip saddr != 10.77.0.254 numgen random mod 100 < $2"
	done
	;;
heal)
	require_owned hub
	for node in $(list_nodes); do ip netns exec "$prefix-$node" nft flush chain ip faults input; done
	;;
down)
	for node in $(list_nodes); do ip netns delete "$prefix-$node"; done
	if is_owned hub; then ip netns delete "$prefix-hub"; fi
	;;
esac
