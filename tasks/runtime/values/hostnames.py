"""Host names with wildcards, which Ingresses and the Gateway API read differently. No I/O."""


def wildcard_over(host: str) -> str:
    """`*.example.com` for `shop.example.com`."""
    return f"*.{host.partition('.')[2]}"


def covers_one_label(pattern: str, host: str) -> bool:
    """As in an Ingress or a certificate, where `*` stands for exactly one label."""
    return pattern in (host, wildcard_over(host))


def covers(pattern: str | None, host: str) -> bool:
    """As in the Gateway API, where `*` stands for one or more labels, and no pattern for all."""
    return not pattern or pattern == host or (pattern[:2] == "*." and host.endswith(pattern[1:]))


def intersection(one: str | None, other: str | None) -> str | None:
    """The narrower of two Gateway API names, "" if both are absent, or None if they do not meet."""
    if covers(one, other or ""):
        return other or ""
    return one if covers(other, one or "") else None
