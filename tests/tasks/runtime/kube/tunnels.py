"""A forward proxy on loopback that speaks CONNECT and SOCKS5. It leads only to one local port."""

import base64
import select
import socket
import threading
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer


class Tunnel(ThreadingTCPServer):
    """`logins` gets the `user:password` of each connection, or "" for none."""

    daemon_threads = True

    def __init__(self, target_port, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.target_port, self.logins = target_port, []
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        super().__exit__(*exception)


class _Handler(StreamRequestHandler):
    def handle(self):
        login, ready = self._socks() if self.rfile.read(1) == b"\x05" else self._connect()
        self.server.logins.append(login)
        self.wfile.write(ready)
        near = self.connection
        with (
            suppress(OSError),
            socket.create_connection(("127.0.0.1", self.server.target_port)) as far,
        ):
            while True:
                source = select.select([near, far], [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                (far if source is near else near).sendall(data)

    def _connect(self):
        login = ""
        while line := self.rfile.readline().strip():
            if line.lower().startswith(b"proxy-authorization: basic "):
                login = base64.b64decode(line.split()[-1]).decode()
        return login, b"HTTP/1.1 200 OK\r\n\r\n"

    def _socks(self):
        read, login = self.rfile.read, ""
        if 2 in read(read(1)[0]):
            self.wfile.write(b"\x05\x02")
            login = f"{read(read(2)[1]).decode()}:{read(read(1)[0]).decode()}"
            self.wfile.write(b"\x01\x00")
        else:
            self.wfile.write(b"\x05\x00")
        read({1: 4, 4: 16}.get(read(4)[3]) or read(1)[0])
        read(2)
        return login, b"\x05\x00\x00\x01" + bytes(6)
