"""Writes the files that follow from the code: `./dev python -m deploy.generate`."""

from pathlib import Path

import yaml

from deploy.features import permissions_by_feature
from deploy.reference import reference
from tasks.volumes.deploys import policy
from workers.rbac import rule

ROOT = Path(__file__).parent.parent
COMMAND = "./dev python -m deploy.generate"


def permissions() -> str:
    declared = {
        feature: [{"scope": each.scope, "rule": rule(each)} for each in wanted]
        for feature, wanted in permissions_by_feature().items()
    }
    body = yaml.safe_dump(declared, sort_keys=False, default_flow_style=None, width=100)
    return f"# What each feature needs. Written by `{COMMAND}`.\n{body}"


def git_first_policy() -> str:
    body = yaml.safe_dump_all(policy.manifests("VERSION"), sort_keys=False, width=100)
    return f"# Written by `{COMMAND}`.\n{body}"


def generated() -> dict[Path, str]:
    return {
        ROOT / "deploy/helm/kubetend/files/permissions.yaml": permissions(),
        ROOT / "deploy/helm/kubetend/files/git-first.yaml": git_first_policy(),
        ROOT / "docs/reference.md": reference(COMMAND),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
        print(path.relative_to(ROOT))
