"""Steps in around a client's real writes, to count them or to stop the caller at one."""


class Crash(BaseException):
    """Like kill -9, it runs no handler of the code under test."""


def intercept(kube, before=None, after=None):
    """Returns the growing list of writes. The hooks get the number of the write and its action."""
    writes, send = [], kube.transport.send

    def intercepted(action, method, path, **options):
        if method == "GET" or "dryRun" in (options.get("query") or {}):
            return send(action, method, path, **options)
        writes.append(action)
        number = len(writes)
        if before:
            before(number, action)
        response = send(action, method, path, **options)
        if after:
            after(number, action)
        return response

    kube.transport.send = intercepted
    return writes
