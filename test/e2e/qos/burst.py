"""One end of a burst of UDP datagrams. Times are of the monotonic clock, which all of a lab's machines share.

  burst.py receive PORT [SENDER]              counts until its input ends, and prints the count and the last arrival's time
  burst.py send PORT TO COUNT SIZE PER_SECOND prints when it began

With SENDER, the receiver first calls it, and so opens a way back through SNAT. That sender has `caller` as TO.
"""
import select
import socket
import sys
import time

SO_RCVBUFFORCE = 33
role, port, *rest = sys.argv[1:]
udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)


def receive(sender=None):
    try:
        udp.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 23)
    except PermissionError:
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 23)
    udp.bind(("", int(port)))
    print("ready", flush=True)
    count, last, sources = 0, 0, [udp, sys.stdin]
    while True:
        if sender and count == 0:
            udp.sendto(b"", (sender, int(port)))
        readable = select.select(sources, [], [], 0.25)[0]
        if udp in readable:
            udp.recv(2048)
            count, last = count + 1, time.monotonic()
        elif readable:
            sources.remove(sys.stdin)
        elif sys.stdin not in sources:
            return print(count, last)


def send(to, count, size, per_second):
    target = (to, int(port))
    if to == "caller":
        udp.bind(("", int(port)))
        target = udp.recvfrom(1)[1]
    print(time.monotonic())
    # It never catches up after a stall, which would be a burst above its rate.
    at_once = max(1, int(per_second) // 500)
    for index in range(int(count)):
        udp.sendto(bytes(int(size)), target)
        if index % at_once == 0:
            time.sleep(at_once / int(per_second))


{"receive": receive, "send": send}[role](*rest)
