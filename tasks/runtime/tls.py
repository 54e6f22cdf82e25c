"""TLS clients that trust what Go's do, since kubectl and etcdctl are the measure."""

import ssl


def client_context(ca: str | None, *, insecure: bool = False) -> ssl.SSLContext:
    """Trusts the PEM in `ca`, or else the system's CAs. Raises ValueError if it holds none."""
    # Not create_default_context: from Python 3.13 it is strict, and rejects older clusters' CAs.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # an intermediate CA is enough
    if insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif ca is None:
        context.load_default_certs()
    else:
        try:  # ssl takes only ASCII, even in comments
            context.load_verify_locations(cadata=ca.encode("ascii", "replace").decode())
        except ssl.SSLError:
            raise ValueError("no certificate") from None
    return context
