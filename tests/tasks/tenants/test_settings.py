import pytest

from tasks.runtime.errors import BadInput
from tasks.tenants.settings import Policy
from workers.systems import read_settings


@pytest.mark.parametrize("blank", [None, "", " , "])
@pytest.mark.parametrize("name", Policy.never_blank)
def test_a_blank_lifts_no_limit(name, blank):
    tenant = {"name": "a", "kubeconfig": "a", name: blank}
    for section in ({"defaults": {name: blank}}, {"clusters": [tenant]}):
        with pytest.raises(BadInput, match=f"{name}: it is blank"):
            read_settings({"tenants": section})


def test_nor_does_a_blank_variable(monkeypatch):
    monkeypatch.setenv("KUBETEND_TENANTS__DEFAULTS__CLASSES", "")
    with pytest.raises(BadInput, match="CLASSES is set, but blank"):
        read_settings()


def test_an_empty_list_is_meant():
    assert read_settings({"tenants": {"defaults": {"labels": []}}}).tenants.defaults.labels == []
