"""tests/node/run holds a real kubelet to the same recording."""

import pytest

from tests.node import contract


@pytest.mark.parametrize("code", contract.CODES)
def test_the_stand_in_writes_what_a_real_node_wrote(kube, namespace, code):
    assert contract.observe(kube, namespace, code) == contract.recorded()[code]
