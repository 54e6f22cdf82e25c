"""etcd versions, read exactly as the Kubernetes API server reads them."""

import re
from dataclasses import dataclass
from typing import NamedTuple

# Not quite SemVer, so no library fits: see the padding, and `_is_zero_padded_number`.
_NUMBER = "(0|[1-9][0-9]{0,19})"
_LABELS = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_VERSION = re.compile(
    rf"[ \t\n\f\r]*v?{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_LABELS}))?(?:\+{_LABELS})?[ \t\f\r]*"
)
_UINT64 = 2**64


class Version(NamedTuple):
    """A pre-release sorts below its release. No rule compares two pre-releases."""

    major: int
    minor: int
    patch: int
    released: bool = True

    @property
    def release(self) -> "Version":
        return self._replace(released=True)


@dataclass(frozen=True)
class Span:
    """The versions from `first` up to, but not including, `fixed`."""

    first: Version
    fixed: Version

    def __contains__(self, version: Version) -> bool:
        return self.first <= version < self.fixed


def parse_version(text: str) -> Version | None:
    if not (match := _VERSION.fullmatch(text)):
        return None
    major, minor, patch = map(int, match.groups()[:3])
    labels = match[4].split(".") if match[4] else []
    if max(major, minor, patch) >= _UINT64 or any(map(_is_zero_padded_number, labels)):
        return None
    return Version(major, minor, patch, released=not labels)


def below(fixed: str) -> Span:
    return Span(Version(0, 0, 0, released=False), _release(fixed))


def between(first: str, fixed: str) -> Span:
    return Span(_release(first), _release(fixed))


def _release(text: str) -> Version:
    major, minor, patch = map(int, text.split("."))
    return Version(major, minor, patch)


def _is_zero_padded_number(label: str) -> bool:
    """Digits that overflow 64 bits count as a word, which may begin with a zero."""
    digits = re.fullmatch("0+([0-9]{1,20})", label)
    return digits is not None and int(digits[1]) < _UINT64
