"""What `gateway compare` costs beside `gateway check` on the same files. It needs no server.

./dev python -m benchmarks.compare [INGRESSES]
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import orjson
import yaml

API = "gateway.networking.k8s.io/v1"
NGINX = "nginx.ingress.kubernetes.io/"
ROUNDS = 5


def made(kind, namespace, name, spec, version=API, **metadata):
    metadata = {"name": name, "namespace": namespace, **metadata}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}


def objects(count):
    """Each Ingress has a host with TLS, two paths, a Service and a route.

    One in ten rewrites by an expression, and one in fifty has a login that its route lacks.
    """
    everyone = {"allowedRoutes": {"namespaces": {"from": "All"}}}
    tls = {"certificateRefs": [{"name": "tls"}]}
    listeners = [
        {"name": "http", "port": 80, "protocol": "HTTP", **everyone},
        {"name": "https", "port": 443, "protocol": "HTTPS", "tls": tls, **everyone},
    ]
    yield made("Gateway", "infra", "edge", {"gatewayClassName": "edge", "listeners": listeners})
    parent = {"name": "edge", "namespace": "infra"}
    redirect = {
        "type": "RequestRedirect",
        "requestRedirect": {"scheme": "https", "statusCode": 308},
    }
    spec = {"parentRefs": [{**parent, "sectionName": "http"}], "rules": [{"filters": [redirect]}]}
    yield made("HTTPRoute", "infra", "https", spec)
    strip = {"path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": "/"}}
    for n in range(count):
        namespace, name, host = f"team-{n % 50}", f"app-{n}", f"app-{n}.example.com"
        rewrites, prefixes = n % 10 == 1, (f"/api-{n}", f"/{name}")
        notes = {f"{NGINX}rewrite-target": "/$2"} if rewrites else {}
        notes |= {} if n % 50 else {f"{NGINX}auth-url": "https://sso.example.com/check"}
        paths = [
            {
                "path": prefix + "(/|$)(.*)" * rewrites,
                "pathType": "ImplementationSpecific" if rewrites else "Prefix",
                "backend": {"service": {"name": name, "port": {"number": 80}}},
            }
            for prefix in prefixes
        ]
        spec = {
            "ingressClassName": "nginx",
            "tls": [{"hosts": [host], "secretName": name}],
            "rules": [{"host": host, "http": {"paths": paths}}],
        }
        yield made("Ingress", namespace, name, spec, "networking.k8s.io/v1", annotations=notes)
        yield made("Service", namespace, name, {"ports": [{"port": 80}]}, "v1")
        rules = [
            {
                "matches": [{"path": {"type": "PathPrefix", "value": prefix}}],
                "backendRefs": [{"name": name, "port": 80}],
                **({"filters": [{"type": "URLRewrite", "urlRewrite": strip}]} if rewrites else {}),
            }
            for prefix in prefixes
        ]
        spec = {"parentRefs": [{**parent, "sectionName": "https"}], "hostnames": [host]}
        yield made("HTTPRoute", namespace, name, {**spec, "rules": rules})


def cpu(command, path):
    """Of the whole command, in seconds."""
    program = Path(sys.executable).with_name("kubetend")
    argv = [program, "gateway", command, "-f", path, "-o", "json"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(argv, capture_output=True, check=False)
    assert "findings" in orjson.loads(done.stdout), done.stderr
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main(count):
    writers = {
        "yaml": lambda items: yaml.dump_all(items, Dumper=yaml.CSafeDumper).encode(),
        "json": lambda items: orjson.dumps(
            {"kind": "List", "items": items}, option=orjson.OPT_INDENT_2
        ),
    }
    with tempfile.TemporaryDirectory() as folder:
        for form, write in writers.items():
            files = {size: Path(folder, f"{size}.{form}") for size in (1, count, count * 4)}
            for size, file in files.items():
                # Through JSON, since YAML would write shared values as aliases.
                file.write_bytes(write(orjson.loads(orjson.dumps(list(objects(size))))))
            turns = [
                ("check", 1),
                ("compare", 1),
                ("check", count),
                ("compare", count),
                ("compare", count * 4),
            ]
            rounds = [[cpu(command, files[size]) for command, size in turns] for _ in range(ROUNDS)]
            check_start, start, check, compare, large = map(median, zip(*rounds, strict=True))
            ratios = sorted(each[3] / each[2] for each in rounds)
            print(
                f"{form}: {count:,} Ingresses checked in {check:.2f} s,",
                f"compared in {compare:.2f} s:",
                f"{median(ratios):.1f}x ({ratios[0]:.1f} to {ratios[-1]:.1f}).",
                f"Less each command's start: {(compare - start) / (check - check_start):.1f}x,",
                f"and four times the hosts cost {(large - start) / (compare - start):.1f}x.",
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2_000)
