"""Prints a release's file. Run it in that release's checkout, with what `demo --keep` exports:

./dev python -m tests.promises.record > tests/promises/VERSION.json
"""

import json
import os
import re
from pathlib import Path

from tests.promises import interface

ON_FILES = (
    "gateway check -f objects.yaml",
    "gateway trace http://shop.example.com/cart -f objects.yaml",
    "gateway schema",
    "routing audit -A -f objects.yaml",
    "routing explain web -n shop -f objects.yaml",
    "routing explain web.shop:80 --from shop/cart-0 -f objects.yaml",
    "routing reach -A -f objects.yaml",
    "routing reach --from shop/cart-0 --to web.shop:80 -f objects.yaml",
    "routing table -A -f objects.yaml",
    "routing what-if -A -f objects.yaml",
    "routing what-if -A --lose-zone zone-a -f objects.yaml",
    "rbac kubetend/kubetend",
)
ON_THE_DEMO = (  # in this order, since the last ones change it
    "findings -A",
    "status",
    "doctor",
    "volumes status -A",
    "volumes plan statefulset/db data=1Ti",
    "volumes usage -A --fresh",
    "gateway status --all",
    "gateway check -f search.yaml --live",
    "gateway trace http://192.0.2.10/cart -n storefront",
    "gateway publish -f statuses.yaml --dry-run",
    "gateway publish -f statuses.yaml",
    "tenants status",
    "tenants patrol --dry-run",
    "tenants patrol",
    "etcd status",
    "etcd check",
    "etcd check --endpoint ENDPOINT",
    "etcd maintain --endpoint ENDPOINT --compact --accept-old-version --dry-run",
    "routing audit -A",
    "routing table -A",
    "routing explain collector -n logging",
    "routing reach -A",
    "routing what-if -A --lose-zone zone-a",
    "volumes modify statefulset/db data=+1Gi --yes",
    "tenants offboard gone --yes",
    "pause tenants",
    "resume",
)


def documented_annotations():
    pages = [Path("README.md"), *Path("docs").glob("*.md")]
    found = re.findall(interface.ANNOTATION, " ".join(page.read_text() for page in pages))
    # Before a slash, a prefix is followed by the name of a template.
    return {re.sub(r"(?<=\.kubetend\.io/)data$", "", name) for name in found} - {"kubetend.io/"}


def shapes(commands, env, folder):
    return {
        command: {
            path: " ".join(names)
            for path, names in interface.json_shape(command, env, folder).items()
        }
        for command in commands
    }


if __name__ == "__main__":
    release = {part: sorted(set(getattr(interface, part)())) for part in interface.NAMED}
    release["annotations"] = sorted(documented_annotations())
    release["python"] = {name: " ".join(interface.parameters(name)) for name in interface.PYTHON}
    release["json_on_files"] = shapes(ON_FILES, interface.without_a_cluster(), interface.HERE)
    demo = Path(os.environ["KUBETEND_CONFIG"]).parent
    release["json"] = shapes(ON_THE_DEMO, dict(os.environ), demo)
    print(json.dumps(release, indent=1))
