"""Sends one DHCP message from eth0, and prints the reply as JSON: `null` if none comes."""
import json
import os
import socket
import struct
import sys

ask = json.loads(sys.argv[1])
mac = bytes.fromhex(ask["mac"].replace(":", ""))
given = {int(code): bytes.fromhex(value) for code, value in ask["options"].items()}


def exchange(family, port, to, message, is_reply):
    with socket.socket(family, socket.SOCK_DGRAM) as udp:
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
        udp.bind(("", port))
        udp.settimeout(0.5)
        for _ in range(ask["seconds"] * 2):
            udp.sendto(message, to)
            try:
                while not is_reply(reply := udp.recv(4096)):
                    pass
                return reply
            except TimeoutError:
                pass


def options_of(area):
    while area and area[0] != 255:
        size = 1 if area[0] == 0 else 2 + area[1]
        if area[0]:
            yield area[0], area[2:size]
        area = area[size:]


def version4():
    xid = os.urandom(4)
    own = socket.inet_aton(ask.get("from", "0.0.0.0"))
    header = struct.pack("!4B4sHH4s12x16s192x", 1, 1, 6, 0, xid, 0, 0 if "from" in ask else 0x8000, own, mac)
    options = b"".join(bytes([code, len(value)]) + value for code, value in given.items())
    message = header + bytes([99, 130, 83, 99]) + options + b"\xff"
    reply = exchange(socket.AF_INET, 68, (ask.get("to", "255.255.255.255"), 67), message, lambda r: r[4:8] == xid)
    if not reply:
        return None
    found = dict(options_of(reply[240:]))
    for bit, area in ((1, reply[108:236]), (2, reply[44:108])):
        if found.get(52, b"\0")[0] & bit:
            found.update(options_of(area))
    return {"address": socket.inet_ntoa(reply[16:20]), "options": {code: value.hex() for code, value in found.items()}}


def version6():
    xid = os.urandom(3)
    options = b"".join(struct.pack("!HH", code, len(value)) + value for code, value in given.items())
    to = ("ff02::1:2", 547, 0, socket.if_nametoindex("eth0"))
    reply = exchange(socket.AF_INET6, 546, to, bytes([ask["type6"]]) + xid + options, lambda r: r[1:4] == xid)
    if not reply:
        return None
    found, rest = {}, reply[4:]
    while rest:
        code, size = struct.unpack("!HH", rest[:4])
        found[code], rest = rest[4 : 4 + size].hex(), rest[4 + size :]
    return {"options": found}


print(json.dumps(version6() if "type6" in ask else version4()))
