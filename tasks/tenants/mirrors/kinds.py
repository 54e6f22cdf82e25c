"""Every mirror, each before the kinds that it refers to."""

from tasks.tenants.mirrors.contract import Mirror, Site
from tasks.tenants.mirrors.httproute import HTTPRouteMirror
from tasks.tenants.mirrors.ingress import IngressMirror
from tasks.tenants.mirrors.secret import SecretMirror
from tasks.tenants.mirrors.service import EndpointSliceMirror, ServiceMirror

INGRESS = IngressMirror()
HTTP_ROUTE = HTTPRouteMirror()
SERVICE = ServiceMirror()
ENDPOINT_SLICE = EndpointSliceMirror()
SECRET = SecretMirror()

SITES: tuple[Site, ...] = (INGRESS, HTTP_ROUTE)
MIRRORS: dict[str, Mirror] = {m.kind: m for m in (*SITES, SERVICE, ENDPOINT_SLICE, SECRET)}
