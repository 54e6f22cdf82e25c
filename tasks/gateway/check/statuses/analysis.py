"""Applies the rules to every object, parents first."""

from tasks.gateway.check.faults import Faults
from tasks.gateway.check.inventory import Inventory
from tasks.gateway.check.model import Analysis
from tasks.gateway.check.references import References
from tasks.gateway.check.statuses.gateways import judge_classes, judge_parents
from tasks.gateway.check.statuses.policies import judge_policies
from tasks.gateway.check.statuses.routes import judge_routes


def analyse(inventory: Inventory) -> Analysis:
    references = References(inventory, Faults())
    classes = judge_classes(references)
    parents = judge_parents(references)
    routes = judge_routes(parents, references)
    policies, governing = judge_policies(routes, references)
    return Analysis(inventory, references.faults, classes, parents, routes, policies, governing)
