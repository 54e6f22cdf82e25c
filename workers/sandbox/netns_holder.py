"""Runs inside a new network namespace: sets its addresses, then hands out sockets made in it.

    python netns_holder.py UNIX_SOCKET ADDRESS...

A socket stays in the namespace where it was made, whichever process then uses it.
"""

import fcntl
import socket
import struct
import sys

_SET_FLAGS, _SET_ADDRESS, _SET_NETMASK = 0x8914, 0x8916, 0x891C  # from linux/sockios.h
_UP = 1


def main(path: str, *addresses: str) -> None:
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sh22x", b"lo", _UP))
        for number, address in enumerate(addresses):
            for request, value in ((_SET_ADDRESS, address), (_SET_NETMASK, "255.255.255.255")):
                fields = (b"lo:%d" % number, socket.AF_INET, socket.inet_aton(value))
                fcntl.ioctl(control, request, struct.pack("16sH2x4s16x", *fields))
    with socket.create_server(path, family=socket.AF_UNIX) as server:
        while True:
            with server.accept()[0] as client, socket.socket() as made:
                socket.send_fds(client, [b"."], [made.fileno()])


if __name__ == "__main__":
    main(*sys.argv[1:])
