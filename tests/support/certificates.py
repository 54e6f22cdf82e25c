"""Key pairs from one CA of the tests' own."""

import base64
from datetime import UTC, datetime, timedelta

import trustme

CA = trustme.CA()


def pair(*names, days=90, **options):
    """A certificate and its key, in PEM."""
    issued = CA.issue_cert(*names, not_after=datetime.now(UTC) + timedelta(days=days), **options)
    return issued.cert_chain_pems[0].bytes(), issued.private_key_pem.bytes()


def secret_body(chain, key):
    """A TLS Secret, but for its metadata."""
    data = {"tls.crt": chain, "tls.key": key}
    encoded = {name: base64.b64encode(value).decode() for name, value in data.items()}
    return {"type": "kubernetes.io/tls", "data": encoded}
