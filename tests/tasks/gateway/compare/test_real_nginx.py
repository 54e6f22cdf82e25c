"""Seeded sets of Ingresses, answered by the model and by a real nginx.

This is not the controller: `configuration` writes nginx.conf by its rules, and shares no code with
the model. nginx then settles the order of servers and locations, PCRE, rewrites, slashes and
access. The redirects to HTTPS and www are Lua there, and `return` here. Canaries are left out.

KUBETEND_NGINX_SEEDS=500 pytest -n0 -s tests/tasks/gateway/compare/test_real_nginx.py runs more.
"""

import os
import random
import socket
import ssl
from collections import Counter
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import unquote

from tasks.gateway.compare.annotations import NGINX
from tasks.gateway.compare.answers import LOGIN, SOURCE_RANGE
from tasks.gateway.compare.requests import probes
from tests.support.certificates import pair
from tests.tasks.gateway.compare.manifests import ask, backend, controller, ingress, path
from workers.local import binaries
from workers.local.processes import free_port

SEEDS = int(os.environ.get("KUBETEND_NGINX_SEEDS", "25"))
HOSTS = ["a.test", "a.test", "a.test", "b.a.test", "*.a.test", ""]
ASKED = ["a.test", "b.a.test", "c.a.test", "d.c.a.test", "www.a.test", "alias.test", "other.test"]
PATHS = ["/", "/a", "/a/", "/a/b", "/ab", "/A", "/a.b", "/b/c/", "/.well-known/acme-challenge/t"]
PATTERNS = ["/a(/|$)(.*)", "/b/(.+)", "/(a|b)/([0-9]{2})$", r"/.*\.(js|css)", "/a/?(.*)", "/c|/b"]
ODD = ["/a//b", "/b/../a", "/a/./b/", "/%61/b", "/a/x%20y", "/a?q=1", "/b/c?q=1", "/x/b", "/?q=1"]
ANNOTATIONS = [
    (0.15, "use_regex", ["true", "false"]),
    (0.25, "rewrite_target", ["/", "/$1", "/v/$2", "/a", "$2", "https://new.test/$1"]),
    (0.15, "ssl_redirect", ["false"]),
    (0.1, "force_ssl_redirect", ["true"]),
    (0.2, "preserve_trailing_slash", ["true"]),
    (0.1, "app_root", ["/start", "/home"]),
    (0.06, "permanent_redirect", ["https://moved.test/x"]),
    (0.04, "temporal_redirect", ["http://later.test"]),
    (0.1, "upstream_vhost", ["inner.test"]),
    (0.1, "auth_type", ["basic"]),
    (0.1, "whitelist_source_range", ["192.0.2.0/24"]),
]


def random_ingresses(rng):
    taken = set()  # the admission webhook refuses a host and path that another Ingress has
    for number in range(rng.randint(2, 6)):
        host = rng.choice(HOSTS)
        notes = {key: rng.choice(of) for chance, key, of in ANNOTATIONS if rng.random() < chance}
        if host == "a.test" and rng.random() < 0.3:
            notes |= rng.choice([{"server_alias": "alias.test"}, {"from_to_www_redirect": "true"}])
        is_regex = notes.get("use_regex") == "true" or "rewrite_target" in notes
        paths = []
        for index, text in enumerate(rng.sample(PATHS + PATTERNS * is_regex, rng.randint(1, 3))):
            type = rng.choice(["Exact", "Prefix", "ImplementationSpecific"])
            type = "ImplementationSpecific" if text in PATTERNS else type
            if (place := (host, text.rstrip("/"), type == "Exact")) not in taken:
                taken.add(place)
                paths.append(path(text, type, f"s{number}-{index}"))
        spec = {"defaultBackend": backend(f"d{number}")} if rng.random() < 0.2 else {}
        if paths:
            tls = bool(host) and rng.random() < 0.3
            yield ingress(*paths, name=f"i{number}", host=host, tls=tls, spec=spec, **notes)


def servers_of(ingresses):
    """By host: its locations, each with a path, a modifier, a Service and annotations."""
    servers = {"": {("/", ""): (None, {"ssl-redirect": "false"})}}
    for obj in ingresses:
        notes = {k.removeprefix(NGINX): v for k, v in obj["metadata"]["annotations"].items()}
        (rule,), default = obj["spec"]["rules"], obj["spec"].get("defaultBackend")
        own = servers.setdefault(
            rule["host"], {("/", ""): (default and default["service"]["name"], notes)}
        )
        for each in rule["http"]["paths"]:
            at = each["path"], "=" * (each["pathType"] == "Exact")
            own[at] = each["backend"]["service"]["name"], notes
    for host, own in servers.items():
        locations = []
        for text, modifier in sorted(own, key=lambda at: (len(at[0]), at[0]), reverse=True):
            rest = own[text, modifier]
            if text == "/" or modifier or needs_regex(text, rest[1]):
                locations.append((text, modifier, *rest))
            else:
                locations.append((text.removesuffix("/") + "/", "", *rest))
                locations += [(text, "=", *rest)] * ((text, "=") not in own)
        yield host, locations


def needs_regex(text, notes):
    return notes.get("use-regex") == "true" or notes.get("rewrite-target", text) != text


def location_lines(text, service, notes):
    quoted, is_acme = text.replace("\\", "\\\\"), text.startswith("/.well-known/acme-challenge")
    if url := notes.get("temporal-redirect") or notes.get("permanent-redirect"):
        yield f"return {302 if 'temporal-redirect' in notes else 301} {url};"
    target = notes.get("rewrite-target", text)
    rewrite = f'rewrite "(?i){quoted}" {target} break;' * (target != text)
    yield rewrite * target.startswith("https:")
    uri = "$request_uri" if "preserve-trailing-slash" in notes else "$trimmed"
    if not is_acme and ("force-ssl-redirect" in notes or "ssl-redirect" not in notes):
        # The Lua runs after a rewrite, so an empty one has failed by then.
        yield f'if ($uri ~* "{quoted}") {{ set $new "{target}"; }}' * bool(rewrite)
        yield 'if ($new = "") { return 500; }' * bool(rewrite)
        condition = "$scheme = http" if "force-ssl-redirect" in notes else "$upgrades"
        yield f"if ({condition}) {{ return 308 https://$host{uri}; }}"
    yield rewrite
    if service and "whitelist-source-range" in notes:
        yield f"allow {notes['whitelist-source-range']}; deny all;"
    if service and "auth-type" in notes and not is_acme:
        yield "auth_basic closed; auth_basic_user_file /dev/null;"
    yield f'proxy_set_header Service "{service or ""}"; proxy_set_header Connection "";'
    yield f"proxy_set_header Seen-Host {notes.get('upstream-vhost', '$host')};"
    yield "proxy_pass http://echo;"


def configuration(ingresses, folder, ports):
    def listen(flag=""):
        plain, secure = (f"listen 127.0.0.1:{ports[s]} {flag}" for s in ("http", "https"))
        return f"{plain}; {secure} ssl;"

    secured = {obj["spec"]["rules"][0]["host"] for obj in ingresses if "tls" in obj["spec"]}
    names = {h: r"~^[\w-]+\.a\.test$" if "*" in h else h or "_" for h in HOSTS}
    yield "user root;"  # ignored unless it runs as root, where it would look for a group `nobody`
    yield f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off;"
    for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"):
        yield f"{use}_temp_path {folder};"
    yield f"ssl_certificate {folder}/tls.pem; ssl_certificate_key {folder}/tls.pem;"
    yield "port_in_redirect off; keepalive_requests 100000; proxy_http_version 1.1;"
    yield "map $request_uri $trimmed { ~^(?<kept>.*)/$ $kept; default $request_uri; }"
    yield "map $host $secured {" + "".join(f'"{names[h]}" 1;' for h in secured) + "}"
    yield "map $scheme$secured $upgrades { http1 1; }"
    yield f"upstream echo {{ server 127.0.0.1:{ports['echo']}; keepalive 2; }}"
    yield f"server {{ listen 127.0.0.1:{ports['echo']};"
    yield 'if ($http_service = "") { return 404; }'
    yield 'return 200 "$http_service $http_seen_host $request_uri"; }'
    for host, locations in servers_of(ingresses):
        own = [obj for obj in ingresses if obj["spec"]["rules"][0]["host"] == host]
        alias = "alias.test" * any(
            NGINX + "server-alias" in o["metadata"]["annotations"] for o in own
        )
        if any("from-to-www-redirect" in notes for *_, notes in locations):
            yield f"server {{ {listen()} server_name www.{host};"
            yield f"if ($scheme = http) {{ return 308 http://{host}:80$trimmed; }}"
            yield f"return 308 https://{host}:443$trimmed; }}"
        yield f"server {{ {listen('default_server' * (not host))}"
        yield f'server_name "{names[host]}" {alias};'
        is_regex = any(needs_regex(text, notes) for text, _, _, notes in locations)
        for text, modifier, service, notes in locations:
            if root := notes.get("app-root"):
                yield f"if ($uri = /) {{ return 302 $scheme://$http_host{root}; }}"
            quoted = text.replace("\\", "\\\\")
            yield f'location ~* "^{quoted}" {{' if is_regex else f'location {modifier} "{text}" {{'
            yield from location_lines(text, service, notes)
            yield "}"
        yield "}"
    yield "}"


def expected(answer):
    """What a client without credentials sees, from outside the source range."""
    if answer.status != 200:
        return answer.status, unquote(answer.location)
    if not answer.path.startswith("/"):
        seen = (400, "")  # the backend's answer to such a path
    else:
        seen = (200, f"{answer.shares[0][0].key.name} {answer.host} {unquote(answer.path)}")
    if SOURCE_RANGE in answer.protection:
        return 403, ""
    return (401, "") if LOGIN in answer.protection else seen


def real(connection, host, target):
    connection.request("GET", target, headers={"Host": host})
    reply = connection.getresponse()
    body = reply.read().decode()
    if reply.status != 200:
        return reply.status, unquote(reply.getheader("Location", ""))
    service, seen_host, uri = body.split(" ", 2)
    return 200, f"{service} {seen_host.removeprefix(host)} {unquote(uri.partition('?')[0])}"


def test_the_model_answers_as_nginx_does(group, sandbox_settings):
    programs = binaries.install(binaries.NGINX, sandbox_settings)
    program = programs / "nginx" if sandbox_settings.binaries else programs.parent / "sbin/nginx"
    (group.folder / "tls.pem").write_bytes(b"".join(pair("a.test")))
    trusting = ssl.create_default_context()
    trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
    tally = Counter()
    for seed in range(SEEDS):
        ingresses = list(random_ingresses(random.Random(seed)))
        ports = {name: free_port() for name in ("http", "https", "echo")}
        file = group.folder / "nginx.conf"
        file.write_text("\n".join(configuration(ingresses, group.folder, ports)))
        nginx = group.spawn("nginx", [program, "-e", "stderr", "-p", group.folder, "-c", file])
        address = ("127.0.0.1", ports["https"])
        nginx.wait_until(lambda at=address: socket.create_connection(at).close() is None)
        connections = {
            "http": HTTPConnection("127.0.0.1", ports["http"], timeout=30),
            "https": HTTPSConnection(*address, timeout=30, context=trusting),
        }
        model = controller(*ingresses)
        for host in ASKED:
            named, edges = probes(model.shapes(host))
            for target in dict.fromkeys([*(each.path for each in named + edges), *PATHS, *ODD]):
                for scheme, connection in connections.items():
                    url = f"{scheme}://{host}{target}"
                    answer = real(connection, host, target)
                    assert expected(ask(model, url)) == answer, (seed, url, file.read_text())
                    tally[answer[0]] += 1
        for connection in connections.values():
            connection.close()
        nginx.kill()
    print(f"{tally.total():,} requests to {SEEDS} sets of Ingresses: {sorted(tally.items())}")
    assert tally.keys() >= {200, 301, 302, 308, 401, 403, 404}
