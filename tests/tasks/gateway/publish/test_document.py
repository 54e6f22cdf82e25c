import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from tasks.gateway.kinds import KINDS, MOST_OBJECTS
from tasks.gateway.publish.document import MOST_BYTES, read_file, read_text, validate
from tasks.gateway.publish.schema import json_schema
from tasks.runtime.errors import BadInput
from tests.tasks.gateway.builders import (
    SETTINGS,
    checked,
    condition,
    document,
    parent,
    sample,
    settings,
    verdict,
)

MANUAL = (Path(__file__).parents[4] / "docs" / "gateway-publishing.md").read_text()
EXAMPLE = re.search(r"```yaml\n(controllerName:.*?)```", MANUAL, re.DOTALL)[1].replace(
    "example.com/edge", "example.com/ours"
)


def route(**fields):
    return verdict(sample(), **fields)


def gateway(**fields):
    return verdict(sample("Gateway"), **fields)


def saying(**fields):
    return route(parents=[parent({**condition(), **fields})])


def many(count, make):
    return [make(f"n{n}") for n in range(count)]


BAD_OBJECTS = [
    ("parents:", route(parents=many(33, lambda name: parent(name=name)))),
    ("parents:", route(parents=None)),
    ("parents: Gateway/shop/edge is listed", route(parents=[parent(), parent(namespace="shop")])),
    ("parents[0].conditions:", route(parents=[parent(*many(9, condition))])),
    ("parents[0].conditions:", route(parents=[{**parent(), "conditions": []}])),
    ("parents[0].conditions[0].reason:", saying(reason="Has space")),
    ("parents[0].conditions[0].reason:", saying(reason="Ok\n")),
    ("parents[0].conditions[0].reason:", saying(reason="R" * 1025)),
    ("parents[0].conditions[0].message:", saying(message="m" * 32769)),
    ("parents[0].conditions[0].status:", saying(status="Maybe")),
    ("parents[0].conditions[0].mesage: unknown key. Did you mean 'message'", saying(mesage="")),
    ("parents[0].parentRef.port:", route(parents=[parent(port=0)])),
    ("uid:", route(uid=None)),
    ("name:", route(name="../web")),
    ("namespace:", route(namespace=None)),
    ("observedGeneration:", route(observedGeneration=True)),
    ("kind: 'HttpRoute' cannot be published", route(kind="HttpRoute")),
    ("listeners: unknown key", route(listeners=[])),
    ("addresses:", gateway(addresses=[{"value": "::1"}] * 17)),
    ("addresses[0].value: expected an IP", gateway(addresses=[{"value": "lb.example"}])),
    ("addresses[0].value:", gateway(addresses=[{"type": "Hostname", "value": "LB"}])),
    ("listeners:", gateway(listeners=many(65, lambda name: {"name": name}))),
    ("listeners: a is listed twice", gateway(listeners=[{"name": "a"}] * 2)),
    (
        "listeners[0].supportedKinds:",
        gateway(listeners=[{"name": "a", "supportedKinds": [{"kind": "K"}] * 9}]),
    ),
    (
        "ancestors:",
        verdict(
            sample("BackendTLSPolicy"),
            ancestors=many(17, lambda n: {"ancestorRef": {"name": n}, "conditions": [condition()]}),
        ),
    ),
    (
        "supportedFeatures:",
        verdict(sample("GatewayClass"), supportedFeatures=many(65, lambda name: {"name": name})),
    ),
]


@pytest.mark.parametrize(("path", "item"), BAD_OBJECTS, ids=[path for path, _ in BAD_OBJECTS])
def test_a_bad_object_is_refused_with_the_path_of_the_field(path, item):
    with pytest.raises(BadInput, match=re.escape(f"f: objects[1].{path}")):
        validate(document(verdict(sample(name="fine")), item), "f", SETTINGS)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (document(controller="example.com/our"), "controllerName: .* not configured.*Did you mean"),
        (document(controller="nopath"), "controllerName: "),
        (document(revision=-1), "revision: "),
        ({**document(complete=True), "objects": None}, "objects: Field required"),
        (document(route(), route()), r"objects\[1\]: HTTPRoute/shop/web is listed twice"),
        (document("web"), r"objects\[0\]: expected a mapping"),
        (
            document(gateway(addresses=[{"value": "::1"}], service={"name": "lb"})),
            r"objects\[0\]: it has both",
        ),
        (document(*[{}] * (MOST_OBJECTS + 1)), "limit of 100,000"),
        ([], "the top level"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_document_is_refused(data, words):
    with pytest.raises(BadInput, match=words):
        validate(data, "f", SETTINGS)


def test_namespaces_must_be_served():
    served = settings(namespaces=["shop"])
    with pytest.raises(BadInput, match=r"objects\[0\].namespace: 'other' is not served"):
        validate(document(route(namespace="other")), "f", served)
    with pytest.raises(BadInput, match=r"objects\[0\].service.namespace"):
        validate(document(gateway(service={"name": "lb", "namespace": "other"})), "f", served)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (BOMB, "aliases"),
        ("objects: # all\n\n" + "  - {never parsed\n" * (MOST_OBJECTS + 1), "limit of 100,000"),
        ("", "0 documents"),
        (f"{EXAMPLE}---\n{EXAMPLE}", "2 documents"),
    ],
    ids=["bomb", "too many", "empty", "two"],
)
def test_bad_text_is_refused(text, words):
    with pytest.raises(BadInput, match=words):
        read_text(text, "f", SETTINGS)


def test_a_file_beyond_the_size_limit_is_refused(tmp_path):
    with (tmp_path / "big").open("wb") as file:
        file.truncate(MOST_BYTES + 1)
    with pytest.raises(BadInput, match="64 MiB"):
        read_file(str(tmp_path / "big"), SETTINGS)


@pytest.mark.parametrize(
    "saved",
    [
        EXAMPLE.replace('"True"', "True").encode(),
        EXAMPLE.replace("\n", "\r\n").encode("utf-8-sig"),
        f"---\n# generated\n---\n{EXAMPLE}---\n".encode("utf-16"),
        json.dumps(yaml.safe_load(EXAMPLE), sort_keys=True).encode(),
    ],
    ids=["unquoted True", "BOM and CRLF", "UTF-16", "JSON"],
)
def test_the_same_content_reads_the_same_however_it_is_saved(saved, tmp_path):
    (tmp_path / "f").write_bytes(saved)
    clean = read_text(EXAMPLE, "f", SETTINGS)
    assert read_file(str(tmp_path / "f"), SETTINGS).digest == clean.digest


def test_an_ignored_gateway_has_a_conflict_and_nothing_else():
    given = gateway(ignored=True, conditions=None, service={"name": "a"}, listeners=[{"name": "a"}])
    ignored = checked(given)
    assert [(c["type"], c["status"], c["reason"]) for c in ignored["conditions"]] == [
        ("Accepted", "False", "GatewayConflict"),
        ("Programmed", "False", "GatewayConflict"),
    ]
    assert (ignored["addresses"], ignored["listeners"], ignored.get("service")) == ([], [], None)


def test_features_are_sorted_and_the_last_condition_of_a_type_wins():
    given = {
        "supportedFeatures": [{"name": "B"}, {"name": "A"}],
        "conditions": [condition(), condition(status="False")],
    }
    result = checked(verdict(sample("GatewayClass"), **given))
    assert result["supportedFeatures"] == [{"name": "A"}, {"name": "B"}]
    assert result["conditions"] == [condition(status="False")]


def test_the_json_schema_agrees_with_the_validation():
    schema = json_schema()
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    validator.validate(yaml.safe_load(EXAMPLE.replace('"True"', "True")))
    validator.validate(document(*(verdict(sample(kind)) for kind in KINDS)))
    beyond_a_schema = ("listed", "addresses[0].value")
    for path, item in BAD_OBJECTS:
        if not any(word in path for word in beyond_a_schema) and item != saying(reason="Ok\n"):
            assert not validator.is_valid(document(item)), path


@pytest.mark.parametrize("section", [{"controllers": ["edge"]}, {"fallback_addresses": ["A_b"]}])
def test_bad_settings_are_refused(section):
    with pytest.raises(BadInput, match=f"gateway.{next(iter(section))}"):
        settings(gateway=section)
