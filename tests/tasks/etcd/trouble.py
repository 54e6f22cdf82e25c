"""Ways to make real members ill."""

import signal
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import contextmanager, suppress


@contextmanager
def slow_disk(member, seconds):
    """Each of its fsyncs waits that long. The member must have been started with fsync."""
    inject = f"inject=fdatasync:delay_enter={int(seconds * 1e6)}"
    argv = ["strace", "-f", "-o", "/dev/null", "-e", "trace=fdatasync", "-e", inject]
    with subprocess.Popen([*argv, "-p", str(member.process.pid)], stderr=subprocess.PIPE) as tracer:
        try:
            assert b"attached" in (said := tracer.stderr.readline()), said
            yield
        finally:
            tracer.kill()


@contextmanager
def frozen(member):
    member.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        member.process.send_signal(signal.SIGCONT)


@contextmanager
def defragmenting(member):
    """It stays in the middle of a defragmentation."""
    with slow_disk(member, 100):
        began = member.process.output().count("starting defragment")
        while member.process.output().count("starting defragment") == began:
            member.etcdctl("defrag", "--command-timeout=300ms")
        yield


@contextmanager
def hung_disk(member):
    with slow_disk(member, 100):
        member.etcdctl("put", "k", "v", "--command-timeout=300ms")
        yield


class SlowLink(socketserver.ThreadingTCPServer):
    """A relay to a port on loopback, which delays what is sent there."""

    daemon_threads = True

    def __init__(self, port, seconds):
        super().__init__(("127.0.0.1", 0), None)
        self._port, self._seconds = port, seconds
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def finish_request(self, client, _address):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as server:
            threading.Thread(target=self._copy, args=(server, client, 0), daemon=True).start()
            self._copy(client, server, self._seconds)

    @staticmethod
    def _copy(source, target, seconds):
        with suppress(OSError):
            while data := source.recv(2**16):
                time.sleep(seconds)
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def __exit__(self, *_exception):
        self.shutdown()
        self.server_close()
