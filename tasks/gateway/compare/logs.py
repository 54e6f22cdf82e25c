"""Reads `--requests`: URLs, or ingress-nginx's access log in its default format."""

import io
import re
from collections.abc import Collection
from urllib.parse import parse_qsl, urlencode, urlsplit

from tasks.gateway.compare.traffic import Line, Traffic
from tasks.runtime.config import documents
from tasks.runtime.config.origin import Origin

_LONGEST_LINE = 1 << 16
_LOGGED = re.compile(
    r'"([A-Z]+) (\S+) HTTP/[\d.]+" (\d{3}) \d+ "[^"]*" "[^"]*" \d+ [\d.]+ \[([^\]\s]*)\]'
)
_URL = re.compile(r"""(?:([A-Z]+)\s+)?["']?((?i:https?)://[^\s"]+?)["']?""")
_ADVICE = "Give a URL on each line, or ingress-nginx's access log in its default format, unpacked."


def read(path: str, parameters: Collection[str]) -> Traffic:
    """Of a query, only those parameters are kept. No text of the file goes into an error."""
    traffic = Traffic(documents.source_name(path))
    with documents.opened(path) as file:
        buffered = io.BufferedReader(file)  # type: ignore[type-var]
        encoding = documents.encoding_of(buffered.peek(4)[:4], traffic.source)
        text = io.TextIOWrapper(buffered, encoding, errors="replace")
        for number, raw in enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), 1):
            if not (stripped := raw.lstrip("\ufeff").strip()) or stripped.startswith("#"):
                continue
            if line := _parse(stripped, parameters):
                traffic.lines[line] += 1
            else:
                traffic.unread += 1
                traffic.first_unread = traffic.first_unread or number
    if not traffic.lines:
        raise Origin(traffic.source, _ADVICE).fault("has no request that can be read")
    return traffic


def _parse(text: str, parameters: Collection[str]) -> Line | None:
    if logged := _LOGGED.search(text):
        method, target, status, upstream = logged.groups()
        scheme = "http" if status == "308" else ""
    elif url := _URL.fullmatch(text):
        method, target, scheme, upstream = url[1] or "GET", url[2], "", ""
    else:
        return None
    if target.startswith("/"):
        host, (path, _, query) = "", target.partition("?")
    else:
        try:
            parts = urlsplit(target)
        except ValueError:
            return None
        scheme, host, path, query = (
            parts.scheme,
            parts.hostname or "",
            parts.path or "/",
            parts.query,
        )
        if not host or scheme not in ("http", "https"):
            return None
    kept = [each for each in parse_qsl(query, True) if each[0] in parameters] if parameters else []
    return Line(method, scheme, host.rstrip("."), path, urlencode(kept) if kept else "", upstream)
