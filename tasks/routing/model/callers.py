"""A reference to a Service, from whatever sends traffic to it."""

from typing import NamedTuple

from tasks.routing.model.services import Service, ServicePort
from tasks.runtime.values.refs import ObjectRef


class Call(NamedTuple):
    caller: ObjectRef
    target: tuple[str, str]  # the Service's namespace and name
    port: int | str | None = None  # None is any
    silence: str = ""
    blocks: str = ""  # what the API server refuses while the Service does not answer
    sends: bool = True  # if not, the Service must exist, but may be empty
    via: tuple[str, ...] = ()  # an Ingress's class, or the names of a route's Gateways
    minor: bool = False  # little is lost if the Service is missing

    @property
    def who(self) -> str:
        return f"{self.caller.kind} {self.caller.path}"

    @property
    def is_route(self) -> bool:
        return self.caller.kind.endswith("Route")

    def ports_of(self, service: Service) -> list[ServicePort]:
        return [port for port in service.declared if self.port in (None, port.name, port.number)]
