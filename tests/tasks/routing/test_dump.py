import json

import pytest
import yaml

from tasks.routing.inputs import dump
from tasks.routing.inputs.kinds import ROUTES
from tasks.routing.inputs.reading import Reading
from tasks.runtime.errors import BadInput
from tasks.runtime.operation import complete
from tasks.runtime.reading import manifests
from tasks.runtime.reading.reader import Reader
from tests.tasks.routing.objects import as_list, endpoint, endpoint_slice, service, three_nodes

NODES = three_nodes()
SERVICES = [service(internalTrafficPolicy="Local")]
SLICES = [endpoint_slice(endpoint(1), endpoint(2, "b", "unready"))]
OBJECTS = NODES + SERVICES + SLICES
JSON = json.dumps(as_list(OBJECTS), indent=4) + "\n"
YAML = yaml.safe_dump(json.loads(JSON))


def typed(objects):
    bare = [{k: v for k, v in obj.items() if k not in ("kind", "apiVersion")} for obj in objects]
    return json.dumps({"kind": f"{objects[0]['kind']}List", "items": bare})


def listing(objects):
    return json.dumps(as_list(objects))


def read_dump(paths):
    reading = Reading(Reader(None, files=[*map(str, paths)], advice=dump.ADVICE), ROUTES)
    inventory = complete(reading.finish())
    reading.dump.require_routes()
    return inventory


@pytest.fixture
def read(tmp_path):
    def read_files(*contents):
        paths = [tmp_path / f"dump-{n}" for n in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        found = read_dump(paths)
        return found.nodes, {each: found.slices_of(each) for each in found.services.values()}

    return read_files


FORMS = {
    "yaml": [YAML],
    "documents": ["# saved\n---\n" + yaml.safe_dump_all(json.loads(json.dumps(OBJECTS))) + "---\n"],
    "typed lists": [typed(SLICES), typed(NODES), typed(SERVICES)],
    "joined files": [listing(NODES) + "\n" + typed(SERVICES) + listing(SLICES)],
    "json documents": ["\n---\n".join(map(json.dumps, OBJECTS))],
    "json lines": ["\n".join(map(json.dumps, OBJECTS))],
    "array": [json.dumps(OBJECTS)],
    "overlapping files": [JSON, YAML],
    "powershell json": [JSON.replace("\n", "\r\n").encode("utf-16")],
    "powershell yaml": [YAML.replace("\n", "\r\n").encode("utf-16")],
    "utf-8 mark": [JSON.encode("utf-8-sig")],
    "other kinds": [
        listing([*OBJECTS, {"kind": "Secret"}, {"apiVersion": "knative.dev/v1", "kind": "Service"}])
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(read, form):
    nodes, services = read(*FORMS[form])
    assert (nodes, services) == read(JSON)
    assert (len(nodes), [len(slices[0].endpoints) for slices in services.values()]) == (3, [2])


ELSEWHERE = [service(f"api-{n}", "other") for n in range(3)]
FAULTS = {
    "has no Nodes": listing(SERVICES + SLICES),
    "has no Services": listing(NODES + SLICES),
    "has no EndpointSlices.": listing(NODES + SERVICES),
    "has no Nodes and no Services and no EndpointSlices": listing([]),
    "no EndpointSlices for most of its Services": listing(OBJECTS + ELSEWHERE),
    "table or text output": "NAME     STATUS   ROLES\nnode/a   Ready    <none>\n",
    "table or text": "NAMESPACE   NAME\nshop        service/web\n".encode("utf-16"),
    "not JSON or YAML": '{"kind": "Table", "rows": []}',
    "error or warning from kubectl": "error: You must be logged in to the server\n",
    "is empty": "\n",
    "one page": json.dumps({**as_list(OBJECTS), "metadata": {"continue": "abc"}}),
    "other than Kubernetes objects": "hello",
    "Service shop/web: spec.ports[0].port": listing([service(ports=[{"port": "http"}])]),
    "EndpointSlice shop/web-1: endpoints:": listing([endpoint_slice(endpoints="none")]),
    "EndpointSlice shop/web-1: ": listing([endpoint_slice(endpoint("fd00::zz"))]),
    "where Service is meant": listing([*OBJECTS, {**service("api"), "kind": "service "}]),
    "spec.internalTrafficPolicy": listing([service(internalTrafficPolicy="local")]),
    "Node without a name": listing([{"kind": "Node"}]),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_dump_names_its_cause_and_the_command(read, cause):
    with pytest.raises(BadInput) as raised:
        read(FAULTS[cause])
    assert cause in str(raised.value)
    assert dump.COMMAND in str(raised.value)


@pytest.mark.parametrize("text", [JSON.rstrip(), YAML[: YAML.index("kind: List") + 10]], ids=len)
def test_a_dump_cut_anywhere_is_refused_as_such(read, text):
    for end in [*range(25, len(text), 41), *range(len(text) - 12, len(text))]:
        with pytest.raises(BadInput, match="cut short"):
            read(text[:end])


@pytest.mark.parametrize(
    "text", [YAML, YAML.replace("\n", "\r\n"), yaml.safe_dump(as_list(OBJECTS * 2))], ids=len
)
def test_yaml_reads_like_json(read, text):
    assert read(text) == read(JSON)


def test_an_empty_typed_list_shows_that_there_are_no_slices(read):
    _, services = read(listing(NODES + SERVICES), '{"kind": "EndpointSliceList", "items": []}')
    assert list(services.values()) == [[]]


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (path := tmp_path / "sparse.json").open("wb") as file:
        file.truncate(manifests.LIMIT + 1)
    with pytest.raises(BadInput, match=r"limit of 4096 MiB.*fewer namespaces"):
        read_dump([path])
