"""Throttling, compression, warnings and refusals, on the real API server."""

import json

import pytest

from tasks.runtime import errors
from tasks.runtime.kube import Kube
from tasks.runtime.ledger.lease import Claim, Lease, current_claim
from tasks.runtime.settings import KubeSettings
from tasks.runtime.values.objects import CONFIG_MAPS, NAMESPACES, Resource
from tests.support.fleet import invoke
from tests.support.waiting import eventually


def test_a_command_waits_out_a_429_as_kubectl_does(proxied, kubeconfig, tmp_path):
    proxy, _ = proxied
    proxy.decide = lambda *_: 429 if len(proxy.requests) == 1 else None
    assert (
        kubeconfig(cluster={"server": proxy.url}).kubectl("get", "--raw=/version").returncode == 0
    )
    proxy.requests.clear()
    result = invoke("volumes", "status", "--kubeconfig", tmp_path / "proxied")
    assert result.exit_code == 0, result.stderr
    assert proxy.requests.count(proxy.requests[0]) == 2


def test_a_command_gives_up_in_the_end_and_a_pass_at_once(proxied):
    proxy, client = proxied
    proxy.decide = lambda *_: 429
    patient = Kube(lambda: client().transport.credentials, KubeSettings(timeout=0.6), patient=True)
    with pytest.raises(errors.Throttled):
        patient.get(NAMESPACES, None, "default")
    assert len(proxy.requests) == 2
    token = current_claim.set(Claim(Lease(0)))
    with pytest.raises(errors.Throttled) as caught:
        patient.get(NAMESPACES, None, "default")
    current_claim.reset(token)
    assert (caught.value.retry_after, len(proxy.requests)) == (1, 3)


@pytest.mark.parametrize(("disabled", "encoding"), [(False, "gzip"), (True, None)])
def test_a_long_list_is_compressed(kubeconfig, kube, namespace, disabled, encoding):
    data = {"a": "x" * 200_000}
    kube.create(CONFIG_MAPS, {"metadata": {"namespace": namespace, "name": "big"}, "data": data})
    client = kubeconfig(cluster={"disable-compression": disabled}).kube
    reply = client.transport.send("list", "GET", f"/api/v1/namespaces/{namespace}/configmaps")
    assert reply.headers.get("Content-Encoding") == encoding
    assert json.loads(reply.data)["items"][0]["data"] == data


def test_a_warning_is_passed_on_once(kubeconfig, caplog):
    config = kubeconfig()
    for _ in range(2):
        list(config.kube.list(Resource("", "v1", "endpoints", "Endpoints"), "default"))
    warning = config.kubectl("get", "endpoints").stderr.splitlines()[0].removeprefix("Warning: ")
    assert caplog.messages == [f"The API server warns: {warning}"]


def test_a_policy_that_says_cannot_is_not_taken_for_rbac(sandbox, kube, namespace):
    admission = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": namespace}}
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE"],
        "resources": ["configmaps"],
    }
    refusal = {
        "expression": "false",
        "reason": "Forbidden",
        "message": 'User "a" cannot create resource',
    }
    policy = {
        "matchConstraints": {
            "resourceRules": [rule],
            "objectSelector": {"matchLabels": {"refused": namespace}},
        },
        "validations": [refusal],
    }
    binding = {"policyName": namespace, "validationActions": ["Deny"]}
    objects = json.dumps({**admission, "kind": "ValidatingAdmissionPolicy", "spec": policy})
    objects += json.dumps(
        {**admission, "kind": "ValidatingAdmissionPolicyBinding", "spec": binding}
    )
    sandbox.kubectl("create", "-f-", stdin=objects)

    def refused():
        metadata = {"namespace": namespace, "name": "a", "labels": {"refused": namespace}}
        try:
            kube.create(CONFIG_MAPS, {"metadata": metadata}, dry_run=True)
        except errors.Forbidden as error:
            return error

    assert isinstance(eventually(refused), errors.Vetoed)
    sandbox.kubectl("delete", "-f-", stdin=objects)
