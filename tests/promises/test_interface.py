"""What a release offered is offered still. Add a file for a new release; never edit an old one.

The JSON of commands that need a cluster is checked by tests/deploy/test_least_privilege.py.
"""

import re

import pytest

from tests.promises import interface

ROOT = interface.HERE.parents[1]


def promised(part):
    releases = interface.RELEASES.items()
    return [pytest.param(each[part], id=version) for version, each in releases if part in each]


@pytest.mark.parametrize("part", interface.NAMED)
def test_no_name_has_gone(part):
    released = {name for each in interface.RELEASES.values() for name in each.get(part, ())}
    assert released - set(getattr(interface, part)()) == set()


@pytest.mark.parametrize("released", promised("python"))
def test_public_python_names_take_the_same_arguments(released):
    for name in interface.PYTHON:
        taken = released[name].split()
        assert interface.parameters(name)[: len(taken)] == taken, name


@pytest.mark.parametrize("released", promised("annotations"))
def test_documented_annotations_are_still_documented(released):
    """What each one does is tested with its system."""
    manual = " ".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    found = set(re.findall(interface.ANNOTATION, manual))
    prefixes = {name[: name.index("/") + 1] for name in found}
    assert set(released) - found - prefixes == set()


@pytest.mark.parametrize(
    ("command", "released"),
    [
        pytest.param(command, shape, id=f"{version} {command}")
        for version, each in interface.RELEASES.items()
        for command, shape in each.get("json_on_files", {}).items()
    ],
)
def test_json_on_files_has_every_field(command, released):
    shape = interface.json_shape(command, interface.without_a_cluster(), interface.HERE)
    assert interface.missing_fields(released, shape) == []
