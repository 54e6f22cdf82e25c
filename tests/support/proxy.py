"""A loopback proxy in front of the real API server, for the faults that it will not make itself."""

import http.client
import socket
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Proxy:
    """`decide(method, path)` returns None to pass a request on, or one of:

    a status, sent instead; "hang", for no reply; "lose", to pass it on but drop the reply;
    "mute", to send only the reply's headers.
    """

    def __init__(self, api, decide=lambda method, path: None):
        self.decide = decide
        self.requests = []
        self._watching = set()
        proxy, tls = self, ssl.create_default_context(cafile=api.ca_file)

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self):
                self.upstream = http.client.HTTPSConnection("127.0.0.1", api.port, context=tls)
                with suppress(OSError, http.client.HTTPException):
                    super().handle()
                proxy._watching.discard(self.connection)
                self.upstream.close()

            def relay(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                proxy.requests.append((self.command, self.path))
                if "watch=true" in self.path:
                    proxy._watching.add(self.connection)
                fault = proxy.decide(self.command, self.path)
                if isinstance(fault, int):
                    return self.answer(fault, {"Retry-After": "1", "Content-Length": "0"})
                if fault != "hang":
                    self.upstream.request(self.command, self.path, body, dict(self.headers))
                    reply = self.upstream.getresponse()
                if fault in (None, "mute"):
                    kept = {k: v for k, v in reply.getheaders() if k.startswith("Content-")}
                    kept.pop("Content-Length", None)
                    self.answer(reply.status, {**kept, "Transfer-Encoding": "chunked"})
                if fault is None:
                    while chunk := reply.read1(1 << 16):
                        self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
                    reply.close()
                    return self.wfile.write(b"0\r\n\r\n")
                if fault != "lose":
                    self.rfile.read(1)  # until the client gives up
                self.close_connection = True
                return None

            def answer(self, status, headers):
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay  # noqa: N815

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.socket.listen(128)
        # With the API server's own certificate, since a token is sent only over TLS.
        serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        serving.load_cert_chain(api.cert_file)
        self._server.socket = serving.wrap_socket(
            self._server.socket, server_side=True, do_handshake_on_connect=False
        )
        self.url = f"https://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def cut_watches(self):
        for connection in list(self._watching):
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)  # beneath TLS

    def close(self):
        self._server.shutdown()
        self._server.server_close()
