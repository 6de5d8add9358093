# Follows an HA router's VRRP state. keepalived runs it at each transition, and the link monitor now and then.
# It looks at the VIP and not at its arguments, since keepalived's runs may overtake each other.
cd "${0%/*}" && . ./settings || exit 1
read -r pid <"$pid_file" || exit 1

is_active() { grep -qs -- "-- $vip\$" "/proc/$pid/net/fib_trie"; }
has_died() { [ ! -e "/proc/$pid/net/fib_trie" ]; }

# keepalived's health check: an active router must reach its external gateways.
if [ "$1" = ping ]; then
  is_active || exit 0
  for gateway in $gateways; do ping -n -c 1 -w 1 "$gateway" >/dev/null || exit 1; done
  exit 0
fi

# An ARP probe teaches the switches a port's MAC, whichever addresses the port has.
if [ "$1" = announce ]; then
  is_active || exit 0
  for port in $ports; do ip netns exec "$netns" arping -q -D -c 1 -w 1 -I "$port" "$vip" & done
  exit 0
fi

exec 9>lock
flock 9
# A keepalived that was killed leaves its addresses behind, and a standby is about to take them too.
if [ "$1" = fence ] && [ -n "$ports" ] && has_died; then
  {
    for port in $ports; do echo "address flush dev $port"; done
    echo "address delete $vip_cidr dev $wire"
  } | ip -n "$netns" -force -batch -
fi
if is_active; then
  # The active host gains priority, so that a host which returns takes nothing back. Its claim is thereby met.
  state=primary
  echo 1 >incumbent
  for claim in claim-*; do [ -e "$claim" ] && echo 0 >"$claim"; done
elif [ "$1" = sync ] && has_died; then
  # The state stays as it is, since that tells the link monitor to fence.
  exit 0
else
  state=backup
  echo 0 >incumbent
fi
was=
[ -e state ] && read -r was <state
[ "$was" = "$state" ] || printf %s "$state" >state

# The rest takes turns with the other routers, so that a mass failover leaves the CPU to the switch.
exec 9<..
flock -w 10 9
read -r state <state
cd "$conntrackd_folder" || exit 1
if [ "$state" = primary ]; then
  # Send all connections, which makes up for lost messages and renews the timeouts on the standbys.
  conntrackd -C conntrackd.conf -R
else
  # A standby must not speak for connections: their timeouts here would end them on the active host.
  conntrackd -C conntrackd.conf -f internal
  if [ "$1" = transition ]; then conntrackd -C conntrackd.conf -n; fi
fi
