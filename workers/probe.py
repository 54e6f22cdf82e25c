"""`python -m workers.probe PORT PATH`: a container's health check, in an image without curl."""

import sys
from http.client import HTTPConnection, HTTPException


def main(port: str, path: str) -> int:
    connection = HTTPConnection("127.0.0.1", int(port), timeout=5)
    try:
        connection.request("GET", path)
        reply = connection.getresponse()
        print(reply.read().decode().strip())
    except (OSError, HTTPException) as error:
        print(f"port {port}: {error}")
        return 1
    return 0 if reply.status == 200 else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
