"""What YAML's scalars mean in settings and documents: YAML 1.1, less what JSON lacks."""

from typing import Any

import yaml

from tasks.runtime.config.kubectl_values import TAG, BadValue

_LONGEST_NUMBER = 100
_TEXT = ("str", "timestamp", "value", "merge")  # a date, `=` and `<<` are text
_PYYAML: Any = yaml.SafeLoader("")  # its methods have no types


def scalar(event: yaml.ScalarEvent) -> Any:
    text, tag = event.value, event.tag
    if not tag or tag == "!":
        tag = _PYYAML.resolve(yaml.ScalarNode, text, event.implicit)
    name = tag.removeprefix(TAG)
    if name in _TEXT:
        return text
    if name == "null":
        return None
    if name not in ("bool", "int", "float"):
        raise _meaningless(tag)
    if ":" in text or len(text) > _LONGEST_NUMBER:  # kubectl has no base 60, and no such number
        return text
    try:
        return getattr(_PYYAML, f"construct_yaml_{name}")(yaml.ScalarNode(tag, text))
    except (LookupError, ValueError):
        raise BadValue(f"the value is no {name}") from None


def check_collection(event: yaml.CollectionStartEvent) -> None:
    own = "map" if isinstance(event, yaml.MappingStartEvent) else "seq"
    if event.tag and event.tag not in ("!", TAG + own):
        raise _meaningless(event.tag)


def _meaningless(tag: str) -> BadValue:
    return BadValue(f"the tag {tag.replace(TAG, '!!')} has no meaning in JSON")
