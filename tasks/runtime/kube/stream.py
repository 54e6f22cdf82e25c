"""One open watch request."""

import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from queue import Queue

import orjson
import urllib3

from tasks.runtime.errors import Unreachable
from tasks.runtime.kube.transport import api_error
from tasks.runtime.values.objects import Object

_READ_SIZE = 256 * 1024
# That many reads within that many seconds are a burst. Its events are gathered before they are
# handled, because a handler's round trips to Redis cost the same for one event as for twenty.
_BURST_READS, _BURST_SECONDS = 16, 0.25
_GATHER_SECONDS = 0.1
_MOST_READ_AHEAD = 500


class EventStream:
    """Yields events as they arrive, together when several do. Silence or a cut raises."""

    def __init__(self, action: str, response: urllib3.BaseHTTPResponse) -> None:
        self._action = action
        self._response = response

    def __iter__(self) -> Iterator[list[Object]]:
        unfinished = b""
        try:
            with closing(self._reads()) as reads:
                for data in reads:
                    *lines, unfinished = (unfinished + data).split(b"\n")
                    events = [orjson.loads(line) for line in lines if line]
                    failure = events.pop() if events and events[-1]["type"] == "ERROR" else None
                    if events:
                        yield events
                    if failure:
                        status = failure["object"]
                        raise api_error(self._action, status.get("code", 500), status)
        except (urllib3.exceptions.HTTPError, OSError, orjson.JSONDecodeError) as error:
            raise Unreachable(f"Cannot {self._action}: the connection failed: {error}") from error
        finally:
            self._response.close()
            self._response.release_conn()

    def interrupt(self) -> None:
        """Wake the reader from another thread."""
        with suppress(ValueError, RuntimeError, OSError):  # it has closed already
            self._response.shutdown()

    def _reads(self) -> Generator[bytes, None, None]:
        """A read gives one event at most. From the first burst on, a thread reads ahead."""
        pace = _Pace()
        while not pace.is_burst():
            if not (data := self._response.read1(_READ_SIZE)):
                return
            pace.count(1)
            yield data
        ahead: Queue[bytes | Exception] = Queue(_MOST_READ_AHEAD)
        abandoned = threading.Event()
        reader = threading.Thread(
            target=self._read_ahead, args=(ahead, abandoned), name="read ahead", daemon=True
        )
        reader.start()
        try:
            yield from _gathered(ahead, pace)
        finally:
            abandoned.set()
            self.interrupt()
            _take_all(ahead)  # it may be waiting for room
            reader.join()

    def _read_ahead(self, ahead: Queue[bytes | Exception], abandoned: threading.Event) -> None:
        """The last item is empty, or an error."""
        try:
            while not abandoned.is_set():
                ahead.put(data := self._response.read1(_READ_SIZE))
                if not data:
                    return
        except Exception as error:
            ahead.put(error)


class _Pace:
    def __init__(self) -> None:
        self._times = deque([-_BURST_SECONDS], maxlen=_BURST_READS)

    def count(self, reads: int) -> None:
        self._times.extend([time.monotonic()] * reads)

    def is_burst(self) -> bool:
        return time.monotonic() - self._times[0] < _BURST_SECONDS


def _gathered(ahead: Queue[bytes | Exception], pace: _Pace) -> Iterator[bytes]:
    while True:
        first = ahead.get()
        if pace.is_burst() and ahead.qsize() < _MOST_READ_AHEAD / 2:
            time.sleep(_GATHER_SECONDS)
        items = [first, *_take_all(ahead)]
        pace.count(len(items))
        yield b"".join(item for item in items if isinstance(item, bytes))
        if isinstance(last := items[-1], Exception):
            raise last
        if not last:
            return


def _take_all(ahead: Queue[bytes | Exception]) -> list[bytes | Exception]:
    return [ahead.get() for _ in range(ahead.qsize())]
