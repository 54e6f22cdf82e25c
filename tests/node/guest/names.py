"""With dnsmasq, a stand-in for cluster DNS: it keeps a hosts file for each Service."""

import json
import ssl
import urllib.request
from pathlib import Path

server = json.loads(Path("/share/kube-proxy.conf").read_text())["clusters"][0]["cluster"]["server"]
tls = ssl.create_default_context(cafile="/share/ca.crt")
tls.load_cert_chain("/share/kube-proxy.pem")

while True:
    for line in urllib.request.urlopen(f"{server}/api/v1/services?watch=true", context=tls):
        service = json.loads(line)["object"]
        name = "{name}.{namespace}.svc.cluster.local".format_map(service["metadata"])
        if (address := service["spec"]["clusterIP"]) != "None":
            Path("/run/hosts", name).write_text(f"{address} {name}\n")
