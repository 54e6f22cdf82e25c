"""Plans an object's write: the rules, plus what they need to know of other objects."""

from dataclasses import dataclass, replace
from functools import partial

from tasks.gateway.kinds import CLASSES, GATEWAYS, Kind
from tasks.gateway.publish import parents, rules
from tasks.gateway.publish.intent import Intent
from tasks.gateway.publish.owners import Owners
from tasks.gateway.publish.rules import Obstacle, Plan
from tasks.gateway.settings import GatewaySettings
from tasks.runtime.context import Runtime
from tasks.runtime.values import clock
from tasks.runtime.values.clock import format_time
from tasks.runtime.values.objects import SERVICES, Object, Resource, dig, namespace_of

_UNCONFIRMED = Obstacle(
    "unconfirmed",
    "its status differs from one stored before Redis restarted, which may be the older of the two. "
    "It is left as it is until it is published or computed again.",
)


@dataclass(frozen=True)
class Decision:
    verdict: Object | None  # with its addresses resolved; None if the snapshot asks for nothing
    plan: Plan


class Planner:
    """Reads each related object once, so make a new one for each attempt.

    `run` is the present run of Redis.
    """

    def __init__(self, runtime: Runtime, controller: str, owners: Owners, run: str) -> None:
        self._run = run
        self._other_owner = partial(owners.other_than, controller)
        self._runtime = runtime
        self._controller = controller
        self._found: dict[tuple[Resource, str | None, str], Object | None] = {}

    def decide(self, kind: Kind, live: Object, intent: Intent) -> Decision:
        """What an earlier run of Redis stored is compared with the object, but never written."""
        decision = self._with_parents(kind, live, intent)
        if decision.plan.status is None or (sure := intent.stored_in(self._run)) == intent:
            return decision
        decision = self._with_parents(kind, live, sure)
        after = live if decision.plan.status is None else {**live, "status": decision.plan.status}
        owned = decision.plan.owned or intent.note_on(live).owned
        differs = self._with_parents(kind, after, intent).plan.status is not None
        obstacle = _UNCONFIRMED if differs else decision.plan.obstacle
        return replace(decision, plan=replace(decision.plan, obstacle=obstacle, owned=owned))

    def _with_parents(self, kind: Kind, live: Object, intent: Intent) -> Decision:
        verdict = intent.verdict_on(kind, live, self._controller)
        if kind.shape != "route" or not intent.is_known:
            return self._decide(kind, live, verdict, intent)
        is_current = verdict and not rules.staleness(live, verdict)
        wanted = verdict["parents"] if verdict and is_current else []
        own = parents.own_entries(live, self._controller)
        if not (unwanted := parents.unwanted(live, own + wanted, self._other_owner)):
            return self._decide(kind, live, verdict, intent)

        # The cluster itself shows that these must go, so it takes no current verdict.
        def place(entry: Object) -> str:
            return rules.identity(entry.get("parentRef") or {}, namespace_of(live))

        status = live.get("status") or {}
        kept = [e for e in status.get("parents") or [] if e not in own or place(e) not in unwanted]
        if len(kept) < len(status.get("parents") or []):
            status = {**status, "parents": kept}
        if verdict and is_current:
            verdict = {**verdict, "parents": [e for e in wanted if place(e) not in unwanted]}
        decision = self._decide(kind, {**live, "status": status}, verdict, intent)
        plan = decision.plan
        if plan.status is None and status != (live.get("status") or {}):
            plan = replace(plan, status=status, owned=plan.owned or intent.note_on(live).owned)
        # A computed entry is only late; a published one is the publisher's to correct.
        published = (
            intent.verdict["parents"] if intent.verdict and not intent.is_stale(live) else []
        )
        if refused := [f"{p} {unwanted[p]}" for p in map(place, published) if p in unwanted]:
            cause = f"{'; '.join(refused)}. No entry is written for such a parent: leave it out."
            plan = replace(plan, obstacle=Obstacle("refused", cause))
        return Decision(decision.verdict if is_current else None, plan)

    def _decide(self, kind: Kind, live: Object, verdict: Object | None, intent: Intent) -> Decision:
        if verdict is None:
            return Decision(None, Plan())
        if not rules.staleness(live, verdict):
            if reason := self._foreign(kind, live):
                return Decision(verdict, Plan(obstacle=Obstacle("refused", reason)))
            verdict = self._with_addresses(verdict)
        plan = rules.plan(
            kind,
            live,
            verdict,
            self._controller,
            now=format_time(clock.now()),
            owned=intent.owned_on(live),
            may_remove=intent.may_remove(live),
        )
        if intent.computes and intent.verdict and (reason := rules.staleness(live, intent.verdict)):
            plan = replace(plan, obstacle=plan.obstacle or Obstacle("stale", reason))
        return Decision(verdict, plan)

    def _with_addresses(self, verdict: Object) -> Object:
        if not (named := verdict.get("service")):
            return verdict
        service = self._find(SERVICES, named["namespace"], named["name"])
        fallback = self._runtime.settings.section(GatewaySettings).fallback_addresses
        return {**verdict, "addresses": rules.service_addresses(service, fallback)}

    def _foreign(self, kind: Kind, live: Object) -> str:
        """Why the object is another controller's, if it is. Only its GatewayClass can tell."""
        if kind is CLASSES:
            gateway_class: Object | None = live
        elif gateway := self._gateway_of(kind, live):
            name = dig(gateway, "spec", "gatewayClassName") or "(none)"
            if (gateway_class := self._find(CLASSES.resource, None, name)) is None:
                return f"its GatewayClass {name} does not exist. Create it."
        else:
            return ""
        if (owner := dig(gateway_class, "spec", "controllerName")) == self._controller:
            return ""
        return (
            f"GatewayClass {dig(gateway_class, 'metadata', 'name')} names {owner}, "
            f"not {self._controller}. Leave this object out of the document."
        )

    def _gateway_of(self, kind: Kind, live: Object) -> Object | None:
        if kind is GATEWAYS:
            return live
        parent = dig(live, "spec", "parentRef") if kind.shape == "listenerSet" else None
        namespace = dig(parent, "namespace") or namespace_of(live)
        if not parent or not self._runtime.settings.serves(namespace):
            return None
        return self._find(GATEWAYS.resource, namespace, parent["name"])

    def _find(self, resource: Resource, namespace: str | None, name: str) -> Object | None:
        if (resource, namespace, name) not in self._found:
            found = self._runtime.kube.find(resource, namespace, name)
            self._found[resource, namespace, name] = found
        return self._found[resource, namespace, name]
