"""A stand-in that answers as kine's source does: a status with only a size and a version."""

import asyncio
import threading

import pytest
from grpclib.const import Cardinality, Handler
from grpclib.server import Server

from tasks.etcd.client import etcd_pb2 as pb
from tests.support.fleet import invoke
from tests.tasks.etcd.members import check, findings, verdict
from workers.local.processes import free_port


class Kine:
    version = "3.5.13"

    async def status(self, stream):
        await stream.recv_message()
        reply = pb.MemberStatus(header=pb.Header(), db_bytes=3 * 2**30, version=self.version)
        await stream.send_message(reply)

    def __mapping__(self):
        handler = Handler(self.status, Cardinality.UNARY_UNARY, pb.Nothing, pb.MemberStatus)
        return {"/etcdserverpb.Maintenance/Status": handler}


@pytest.fixture
def kine():
    kine, loop, port = Kine(), asyncio.new_event_loop(), free_port()
    kine.url = f"http://127.0.0.1:{port}"

    async def start():
        await (server := Server([kine])).start("127.0.0.1", port)
        return server

    server = loop.run_until_complete(start())
    (thread := threading.Thread(target=loop.run_forever)).start()
    yield kine
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    server.close()
    loop.run_until_complete(server.wait_closed())
    loop.close()


def test_it_gets_only_the_feature_verdict(kine):
    status, cluster = check("--endpoint", kine.url, "--cluster")
    assert (status, verdict(cluster), cluster["findings"]) == (0, "supported", [])
    assert (cluster["health"], cluster["endpoints"][0]["kine"]) == ("unknown", True)
    kine.version = "3.5.2"
    assert list(findings(check("--endpoint", kine.url)[1])) == ["feature-unsupported"]


def test_the_other_commands_say_what_it_is(kine, tmp_path):
    for command in (["maintain", "--yes"], ["usage"], ["snapshot", tmp_path / "s.db"]):
        result = invoke("etcd", *command, "--endpoint", kine.url)
        assert (result.exit_code, "This is kine" in result.stderr) == (1, True)
