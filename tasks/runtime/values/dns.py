"""The DNS labels and subdomains of RFC 1123, which Kubernetes uses as names."""

import re

LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
DOMAIN = rf"{LABEL}(\.{LABEL})*"
LONGEST_LABEL = 63

_LONGEST_NAME = 253
_LABEL = re.compile(LABEL)
_DOMAIN = re.compile(DOMAIN)


def is_label(text: str) -> bool:
    return len(text) <= LONGEST_LABEL and bool(_LABEL.fullmatch(text))


def is_name(text: str) -> bool:
    return len(text) <= _LONGEST_NAME and bool(_DOMAIN.fullmatch(text))
