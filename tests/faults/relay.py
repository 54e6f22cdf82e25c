"""A TCP relay on loopback, for what a network can do to the fleet's connections to Redis."""

import select
import socket
import threading
import time
from contextlib import suppress

from tests.faults.audit import holds_a_key


class Relay:
    """`fronts` maps each server's port to the one that leads there through this relay."""

    def __init__(self, ports):
        self.delay = 0.0  # added to each reply
        self.is_dark = False  # while set, every connection that carries anything goes half-open
        self.overheard = False  # whether a private key has passed
        self._epoch = 0
        self._listeners = {port: socket.create_server(("127.0.0.1", 0)) for port in ports}
        self.fronts = {port: each.getsockname()[1] for port, each in self._listeners.items()}
        for port in ports:
            threading.Thread(target=self._accept, args=(port,), daemon=True).start()

    def forget_connections(self):
        """As a NAT that has restarted: they carry nothing more, and no client is told."""
        self._epoch += 1

    def close(self):
        for listener in self._listeners.values():
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()

    def _accept(self, port):
        with suppress(OSError):
            while True:
                client, _ = self._listeners[port].accept()
                threading.Thread(target=self._serve, args=(client, port), daemon=True).start()

    def _serve(self, client, port):
        with client, suppress(OSError):
            with socket.create_connection(("127.0.0.1", port)) as server:
                went_half_open = self._carry(client, server)
            while went_half_open and client.recv(1 << 16):
                pass

    def _carry(self, client, server):
        epoch, ends, poll = self._epoch, {}, select.poll()
        for source, target in ((client, server), (server, client)):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            ends[source.fileno()] = source, target
            poll.register(source, select.POLLIN)
        while True:
            for descriptor, _ in poll.poll():
                source, target = ends[descriptor]
                data = source.recv(1 << 16)
                if self.is_dark or epoch != self._epoch:
                    return True
                if not data:
                    return False
                if source is client:
                    self.overheard |= holds_a_key(data)
                else:
                    data = self._redirected(data)
                    if self.delay:
                        time.sleep(self.delay)
                target.sendall(data)

    def _redirected(self, reply):
        """Sentinel names the servers by their own ports, which would lead around the relay."""
        for port, front in self.fronts.items():
            reply = reply.replace(_bulk(port), _bulk(front))
        return reply


def _bulk(port):
    return b"$%d\r\n%d\r\n" % (len(str(port)), port)
