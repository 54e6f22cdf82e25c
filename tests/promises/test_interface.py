"""What a release offered is offered still. Add a file for a new release; never edit an old one."""

import pytest

from tests.promises import interface

pytestmark = pytest.mark.parametrize("release", interface.RELEASES.values(), ids=interface.RELEASES)


@pytest.mark.parametrize("part", ["commands", "settings", "tasks", "metrics", "chart_values"])
def test_no_name_has_gone(release, part):
    assert set(release[part]) - set(getattr(interface, part)()) == set()


def test_public_python_names_take_the_same_arguments(release):
    for name, released in release["python"].items():
        assert interface.parameters(name)[: len(released.split())] == released.split(), name
