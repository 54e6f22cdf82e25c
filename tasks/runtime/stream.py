"""One open watch request."""

from collections.abc import Iterator
from contextlib import suppress

import orjson
import urllib3

from tasks.runtime.errors import Unreachable
from tasks.runtime.objects import Object
from tasks.runtime.transport import api_error

_READ_SIZE = 256 * 1024


class EventStream:
    """Yields events as they arrive, together when several do. Silence or a cut raises."""

    def __init__(self, action: str, response: urllib3.BaseHTTPResponse) -> None:
        self._action = action
        self._response = response

    def __iter__(self) -> Iterator[list[Object]]:
        unfinished = b""
        try:
            while data := self._response.read1(_READ_SIZE):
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
