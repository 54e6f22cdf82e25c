"""Cases taken from VirtualCluster's behaviour."""

import pytest

from tasks.runtime.values.objects import INGRESSES, NAMESPACES, uid_of
from tasks.tenants import metrics, names, rules
from tests.support.data import recorded_cases
from tests.tasks.tenants.objects import copy_of, ingress, tenant


def expected(case):
    return case.get("recommended", case["expect"])


def key_rules(given):
    return tenant(
        opaque_domains=given.get("opaqueDomains", []),
        opaque_prefixes=given.get("opaquePrefixes", []),
        transparent_prefixes=given["transparentPrefixes"],
    ).keys


def cluster_key(given):
    status = {"clusterNamespace": given.get("clusterNamespace")}
    return names.cluster_key({"metadata": given, "status": status})


def collision(given):
    first, second = (names.Key(each["cluster"], each["namespace"], "web") for each in given)
    original = {"metadata": {"name": first.namespace, "uid": "n1"}}
    namespace = rules.new_namespace(tenant(first.tenant), original)
    assert namespace["metadata"]["name"] == names.host_namespace(second.tenant, second.namespace)
    owners = [rules.owns_namespace("kubetend", key, namespace) for key in (first, second)]
    return "second claimant refused" if owners == [True, False] else owners


def meta_down(given):
    host = key_rules(given).ordinary_down(given["tenant"], given["host"])
    return {"changed": host != given["host"], "host": host}


def meta_up(given):
    changes = key_rules(given).up(given["host"], given["tenant"])
    return {"changed": bool(changes), "tenant": given["tenant"] | changes}


def key_on_create(given):
    owner = tenant(opaque_domains=given["opaqueDomains"])
    copy = copy_of(ingress(annotations={given["key"]: "mine"}), owner)
    return {"tenantValueCopied": copy["metadata"]["annotations"].get(given["key"]) == "mine"}


PURE = {
    "cluster-key": cluster_key,
    "host-namespace": lambda given: names.host_namespace(given["cluster"], given["namespace"]),
    "collision": collision,
    "meta-down": meta_down,
    "meta-up": meta_up,
    "key-on-create": key_on_create,
}


def in_groups(*groups):
    return pytest.mark.parametrize("case", recorded_cases("tenants", groups))


def plant(world, given):
    """Builds a case's two objects on the real servers, and returns a way to read them back."""
    a, original, host = world.a, given["tenant"], given["host"]
    policy = {"classes": ["nginx", "haproxy"], "allow_default_backend": True}
    template = a.synced()["metadata"]
    world.configure(clusters=[a.settings(**policy)])
    world.host.delete(INGRESSES, a.copy())
    a.remove()
    uids = {}
    if isinstance(original, dict):
        made = a.add(body=original["spec"], labels=original["metadata"].get("labels"))
        uids[original["metadata"]["uid"]] = uid_of(made)
    place = a.place()
    if host:
        if host["metadata"]["namespace"] == "elsewhere":
            place = f"{world.id}-elsewhere"
            world.host.create(NAMESPACES, {"metadata": {"name": place}})
        metadata = {"name": "web", "namespace": place}
        if marks := host["metadata"]["annotations"]:
            own = {names.CLUSTER: a.name, names.UID: uids.get(marks[names.UID], marks[names.UID])}
            metadata["annotations"] = template["annotations"] | marks | own
            metadata["labels"] = template["labels"]
        made = world.host.create(INGRESSES, {"metadata": metadata, "spec": host["spec"]})
        if "status" in host:
            world.host.update(INGRESSES, {**made, "status": host["status"]}, subresource="status")
    if given.get("event", {}).get("type") == "delete":
        world.state.note_deleted(a.name, [given["event"]["uid"]])
    return lambda: (
        a.kube.find(INGRESSES, "default", "web"),
        world.host.find(INGRESSES, place, "web"),
    )


def actions(before, after):
    (tenant_was, host_was), (tenant_is, host_is) = before, after
    happened = {
        "createHost": host_is and not host_was,
        "deleteHost": host_was and (not host_is or uid_of(host_is) != uid_of(host_was)),
        "updateHost": host_was
        and host_is
        and uid_of(host_is) == uid_of(host_was)
        and host_is != host_was,
        "updateTenantStatus": tenant_is and tenant_is["status"] != tenant_was["status"],
        "updateTenantMeta": tenant_is
        and tenant_is["metadata"].get("annotations") != tenant_was["metadata"].get("annotations"),
    }
    return [action for action, did in happened.items() if did]


@in_groups(*PURE)
def test_rule(case):
    assert PURE[case["group"]](case["input"]) == expected(case)


@in_groups("down", "up", "patrol")
def test_pass(case, world, a, dead_port):
    read = plant(world, case["input"])
    before = read()
    if case["input"]["tenant"] == "unreadable":
        a.lead_to(url=f"https://127.0.0.1:{dead_port}")
    if case["group"] == "patrol":
        a.patrol()
        a.patrol()
    else:
        outcome = a.down() if case["group"] == "down" else a.up()
        mismatch = expected(case).get("error") == "uidMismatch"
        assert outcome.verdict == ("refused" if mismatch else "done")
    after = read()
    assert actions(before, after) == expected(case)["actions"]
    if "hostSpec" in expected(case):
        assert after[1]["spec"] == expected(case)["hostSpec"]


@in_groups("patrol-counters")
def test_counters(case, world, a):
    plant(world, case["input"])
    a.patrol()
    [gauge] = [each for each in metrics.METRICS if each.name.endswith("missmatch_count")]
    read = {labels[0]: value for labels, value in gauge.read(world.fleet.runtime)}
    assert read.items() >= expected(case).items()
