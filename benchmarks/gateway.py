"""What `gateway check` costs beside parsing its input. It needs no server.

./dev python -m benchmarks.gateway [ROUTES]
"""

import gc
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import orjson
import yaml

API = "gateway.networking.k8s.io/v1"
NAMESPACES = 50
ROUNDS = {"yaml": 1, "json": 3}  # the quickest counts


def objects(routes):
    """Two rules and a Service for each route, on two listeners. One route in 50 is broken."""

    def made(kind, namespace, name, spec, version=API):
        metadata = {"name": name, "namespace": namespace}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}

    listeners = [
        {
            "name": f"p{port}",
            "port": port,
            "protocol": "HTTP",
            "allowedRoutes": {"namespaces": {"from": "All"}},
        }
        for port in (80, 8080)
    ]
    yield made("Gateway", "infra", "edge", {"gatewayClassName": "edge", "listeners": listeners})
    for n in range(routes):
        namespace, name = f"team-{n % NAMESPACES}", f"app-{n}"
        yield made("Service", namespace, name, {"ports": [{"port": 80}]}, "v1")
        rules = [
            {
                "matches": [{"path": {"type": "PathPrefix", "value": f"/{name}{path}"}}],
                "backendRefs": [{"name": name if n % 50 else f"{name}x", "port": 80}],
            }
            for path in ("/api", "")
        ]
        spec = {"parentRefs": [{"name": "edge", "namespace": "infra"}], "rules": rules}
        yield made("HTTPRoute", namespace, name, {**spec, "hostnames": [f"h{n // 20}.example.com"]})


def measure(what, path):
    """In a process of its own. Prints the CPU seconds, less the imports', and the peak in MB."""
    from tasks.gateway.check import reading, report
    from tasks.runtime.config.manifests import ObjectReader

    gc.disable()  # as the command does
    start = time.process_time()
    if what == "parse":
        list(ObjectReader().read([path]))
    else:
        orjson.dumps(report.check(reading.from_files([path], "default"), time.time()).as_json())
    print(time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def run(what, path):
    argv = [sys.executable, "-m", "benchmarks.gateway", what, path]
    return [float(each) for each in subprocess.check_output(argv).split()]


def main(routes):
    writers = {
        "yaml": lambda items: yaml.dump_all(items, Dumper=yaml.CSafeDumper).encode(),
        "json": lambda items: orjson.dumps(
            {"kind": "List", "items": list(items)}, option=orjson.OPT_INDENT_2
        ),
    }
    with tempfile.TemporaryDirectory() as folder:
        for form, write in writers.items():
            small, large = (Path(folder, f"{size}.{form}") for size in ("small", "large"))
            small.write_bytes(write(objects(routes // 10)))
            large.write_bytes(write(objects(routes)))
            turns = [("parse", large), ("check", small), ("check", large)]
            rounds = [[run(*each) for each in turns] for _ in range(ROUNDS[form])]
            (parse, _), (tenth, _), (whole, peak) = map(min, zip(*rounds, strict=True))
            print(
                f"{form}: {routes:,} routes parsed in {parse:.2f} s, checked in {whole:.2f} s "
                f"({whole / parse:.1f}x), {peak:.0f} MB, {whole / tenth:.1f}x a tenth of them"
            )


if __name__ == "__main__":
    if len(sys.argv) == 3:
        measure(*sys.argv[1:])
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
