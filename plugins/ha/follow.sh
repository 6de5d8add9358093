# Follows an HA router's VRRP state. keepalived runs it at each transition, and the link monitor now and then.
# It looks at the VIP and not at its arguments, since keepalived's runs may overtake each other.
cd "${0%/*}" && . ./settings || exit 1
read -r pid <"$pid_file" || exit 1

is_active() { grep -q -- "-- $vip\$" "/proc/$pid/net/fib_trie"; }
sync_daemon() { (cd "$conntrackd_folder" && conntrackd -C conntrackd.conf "$@"); }

# keepalived's health check: an active router must reach its external gateways.
if [ "$1" = ping ]; then
  is_active || exit 0
  for gateway in $gateways; do ping -n -c 1 -w 1 "$gateway" >/dev/null || exit 1; done
  exit 0
fi

exec 9>lock
flock 9
was=
[ -e state ] && read -r was <state
if is_active; then
  # The active host gains priority, so that a host which returns takes nothing back. Its claim is thereby met.
  echo 1 >incumbent
  for claim in claim-*; do [ -e "$claim" ] && echo 0 >"$claim"; done
  [ "$was" = primary ] || printf primary >state
  # Send all connections, which makes up for lost messages and renews the timeouts on the standbys.
  sync_daemon -R
else
  echo 0 >incumbent
  [ "$was" = backup ] || printf backup >state
  # A standby must not speak for connections: their timeouts here would end them on the active host.
  sync_daemon -f internal
  if [ "$1" = transition ]; then sync_daemon -n; fi
fi
exit 0
