#!/bin/bash
# One session of an FTP server that knows only active mode. Every file holds the address that the client named.
say() { printf '%s\r\n' "$1"; }
say "220 ready"
while IFS=$' \r' read -r verb argument; do
  case $verb in
    USER) say "230 in" ;;
    PWD) say '257 "/"' ;;
    TYPE) say "200 set" ;;
    PORT) IFS=, read -r a b c d high low <<<"$argument" && say "200 set" ;;
    RETR)
      say "150 sending"
      echo "$a.$b.$c.$d" | socat -u - "TCP:$a.$b.$c.$d:$((high * 256 + low)),connect-timeout=30" 2>/dev/null &&
        say "226 sent" || say "425 no connection"
      ;;
    QUIT) say "221 bye" && exit ;;
    *) say "502 unknown" ;;
  esac
done
