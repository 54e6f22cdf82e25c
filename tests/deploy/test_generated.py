import re

from deploy.generate import COMMAND, ROOT, generated


def test_the_reference_and_the_charts_permissions_follow_the_code():
    for path, text in generated().items():
        assert path.read_text() == text, f"{path.name} is out of date: run `{COMMAND}`"


def test_everything_in_the_reference_is_explained():
    page = generated()[ROOT / "docs/reference.md"]
    assert re.findall(r"^.*\|  \|$", page, re.MULTILINE) == []
