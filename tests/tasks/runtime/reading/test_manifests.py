"""The reader of objects, on what people have."""

import gzip
import io
import json
import tarfile

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tasks.runtime.errors import BadInput
from tasks.runtime.reading import manifests
from tasks.runtime.reading.files import Files
from tests.support.fleet import invoke
from tests.tasks.routing.objects import as_list, endpoint, endpoint_slice, service, three_nodes

PODS = [{"kind": "Pod", "metadata": {"name": name}} for name in ("zürich", "b")]
BARE = [{"metadata": pod["metadata"]} for pod in PODS]
JSON = json.dumps({"items": PODS, "kind": "List"}, indent=1, ensure_ascii=False).encode()
LOGS = (
    b"\n==== START logs for container c of pod a/b ====\n"
    b'{"kind": "Node"}\n\xff\x1b[0m\x00 no line end'
    b"==== END logs for container c of pod a/b ====\n"
)


def typed(items):
    return {"kind": "PodList", "items": items}


def archive(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return gzip.compress(packed.getvalue(), mtime=0)


@pytest.fixture
def read(tmp_path):
    def read_content(content):
        (tmp_path / "f").write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(Files([tmp_path / "f"], (), "Correct it.").read(0, "default"))

    return read_content


FORMS = {
    "list": (JSON, [3, 9]),
    "utf-16": (JSON.decode().replace("\n", "\r\n").encode("utf-16"), [3, 9]),
    "gz": (gzip.compress(JSON), [3, 9]),
    "tar.gz": (archive({"./d/a.json": JSON, "d/._a.json": b"\0", "d/logs.txt": b"\xff"}), [3, 9]),
    "typed": (json.dumps(typed(BARE)), [1, 1]),
    "kind last": (json.dumps(typed(BARE), sort_keys=True), [1, 1]),
    "yaml list": (yaml.safe_dump(typed(BARE)), [2, 4]),
    "yaml documents": ("# c\n---\n" + yaml.safe_dump_all(PODS) + "---\n", [3, 7]),
    "joined marks": ("---\n".join("\ufeff" + yaml.safe_dump(pod) for pod in PODS), [1, 5]),
    "nested lists": (json.dumps([{"kind": "List", "items": [typed(BARE)]}]), [1, 1]),
    "logs": (LOGS.join(json.dumps(typed([pod])).encode() for pod in BARE) + LOGS, [1, 5]),
    "yaml logs": ((LOGS + b"---\n").join(yaml.safe_dump(p).encode() for p in PODS), [1, 9]),
}


@pytest.mark.parametrize("chunk", [64, 1 << 20])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_objects_and_their_lines(read, monkeypatch, form, chunk):
    monkeypatch.setattr(manifests, "_CHUNK", chunk)
    content, lines = FORMS[form]
    assert [(each.obj, each.line) for each in read(content)] == list(zip(PODS, lines, strict=True))


def test_a_folder_gives_its_manifests_and_says_what_it_passed_over(tmp_path):
    for name, content in {
        "a.yml": yaml.safe_dump(PODS[0]).encode(),
        "sub/b.json.gz": gzip.compress(json.dumps(PODS[1]).encode()),
        "values.yaml": b"replicas: 2\n",
        "README.md": b"# kind: x",
        ".git/c.json": JSON,
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    files = Files([tmp_path], (), "")
    assert list(files.read(0, "default")) == [
        (PODS[0], f"{tmp_path}/a.yml", 1),
        (PODS[1], f"{tmp_path}/sub/b.json.gz", 1),
    ]
    assert [gap.what for gap in files.report().not_checked] == [f"1 file ({tmp_path}/values.yaml)"]


@pytest.mark.parametrize("form", ["json", "yaml", "folder"])
def test_a_real_cluster_info_dump(sandbox, namespace, tmp_path, form):
    sandbox.kubectl("-n", namespace, "create", "service", "clusterip", "web", "--tcp=80")
    dump = ["cluster-info", "dump", "--namespaces", namespace]
    if form == "folder":
        sandbox.kubectl(*dump, "--output-directory", tmp_path / "dump")
    else:
        (tmp_path / "dump").write_text(sandbox.kubectl(*dump, "-o", form))
    files = Files([tmp_path / "dump"], (), "")
    found = [each.obj for each in files.read(0, "default")]
    assert not files.report().findings
    assert [obj["metadata"]["name"] for obj in found if obj["kind"] == "Service"] == ["web"]
    assert {"Node", "Pod", "Service"} <= files.objects.listed_kinds


FAULTS = {
    "line 12: this is neither UTF-8": JSON.replace(b'"b"', b'"\xfc"'),
    "line 10: not valid JSON": JSON.replace(b'},\n  {\n   "kind":', b'},\n  {\n   "kind"'),
    "is cut short": JSON + LOGS[:-20],
    "damaged, or is cut short": gzip.compress(JSON)[:-4],
    "f:d/a.json is cut short": archive({"d/a.json": JSON[:-1]}),
    "no Kubernetes object": archive({"logs.txt": b"hello"}),
    "nests deeper": '{"kind": "Pod", "a": ' + "[" * 1010 + "]" * 1010 + "}",
    "line 1: it nests deeper": '{"kind": "Pod", "a": ' + "[" * 300 + "]" * 300 + "}",
    "line 3: an object has no kind": "kind: Pod\n---\nmetadata: {}\n",
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_names_its_place(read, cause):
    with pytest.raises(BadInput, match=cause):
        read(FAULTS[cause])


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(JSON + b" " * 2**20),
        archive({"a.json": JSON, "logs.txt": b" " * 2**20}),
        archive({f"{n}.json.gz": gzip.compress(JSON + b" " * 2**19) for n in range(3)}),
    ],
    ids=["gz", "archive", "packed members"],
)
def test_the_limit_holds_once_unpacked(read, monkeypatch, content):
    monkeypatch.setattr(manifests, "LIMIT", 2**20)
    with pytest.raises(BadInput, match="limit of 1 MiB"):
        read(content)


@pytest.mark.parametrize("write", [json.dumps, yaml.safe_dump])
def test_one_object_has_a_limit_that_a_list_has_not(read, monkeypatch, write):
    monkeypatch.setattr(manifests, "_CHUNK", 2**14)
    monkeypatch.setattr(manifests, "OBJECT_LIMIT", 2**20)
    items = [{**PODS[1], "note": "x" * 2**16} for _ in range(32)]
    assert len(read(write(typed(items)))) == 32
    with pytest.raises(BadInput, match="one value that is larger than the limit of 1 MiB"):
        read(write({**PODS[1], "notes": [each["note"] for each in items]}))


@pytest.mark.parametrize(
    ("end", "cause"),
    [
        ("a: \x1b\n", "line 61: .*control characters"),
        ("a: [b\n", "line 62: .*may be cut short"),
        ("a: ]\n" + "# ü\n" * 99, "line 61: .*node content. Correct"),
    ],
    ids=["character", "end", "middle"],
)
def test_a_fault_far_into_yaml_has_its_line(read, monkeypatch, end, cause):
    monkeypatch.setattr(manifests, "_CHUNK", 16)
    with pytest.raises(BadInput, match=cause):
        read("kind: Pod\nmetadata: {name: zürich}\n---# next\n" * 20 + end)


def test_an_alias_gives_a_value_of_its_own(read):
    a, b = read("- &a {kind: Pod, metadata: {name: a}}\n- {<<: *a, spec: *a}\n")
    assert a.obj == b.obj["spec"]
    assert len({id(each["metadata"]) for each in (a.obj, b.obj, b.obj["spec"])}) == 3


DUMP = json.dumps(as_list([*three_nodes(), service(), endpoint_slice(endpoint(1))]), indent=1)
SAMPLES = [
    DUMP.encode(),
    DUMP.encode("utf-16"),
    yaml.safe_dump(json.loads(DUMP)).encode(),
    archive({"a.json": DUMP.encode()}),
    gzip.decompress(archive({"a.json": DUMP.encode()}))[:4096],
    b"controllerName: example.com/a\nrevision: 1\nobjects:\n- {kind: Gateway, name: a}\n",
    b"systems: [routing]\nkube:\n  qps: 5\n  timeout: 1s\n",
]
TOKENS = '!!bool !!int !!float !!binary !!map !!seq !!str &a *a <<: ? [ ] { } : - " \\ud800 .nan'
INSERTS = st.binary(max_size=4) | st.sampled_from([f" {t} ".encode() for t in TOKENS.split()])


@st.composite
def damaged(draw):
    data = draw(st.sampled_from(SAMPLES))
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(data)))
        data = data[:at] + draw(INSERTS) + data[at + draw(st.integers(0, 12)) :]
    return data


@settings(max_examples=200)
@given(data=st.binary() | st.lists(INSERTS).map(b"".join) | damaged())
def test_any_bytes_give_a_result_or_exit_2(tmp_path, monkeypatch, data):
    (path := tmp_path / "f").write_bytes(data)
    monkeypatch.setenv("KUBETEND_GATEWAY__CONTROLLERS", '["example.com/other"]')
    for command in (
        ["routing", "audit", "-f", path],
        ["gateway", "publish", "-f", path],
        ["rbac", "a/b", "--config", path],
    ):
        result = invoke(*command)
        assert result.exit_code in (0, 2) or (result.exit_code, result.stderr) == (1, "")
