"""What can be wrong with manifests, whichever system reads them."""

from tasks.runtime.findings.finding import Codes

FILES = "files"
CODES = Codes(FILES)

BROKEN_FILE = CODES.add(
    "broken-file",
    "error",
    "A file in a folder looks like a Kubernetes object, but cannot be read as one.",
    "Correct it, or leave it out with --exclude.",
)
BROKEN_KUSTOMIZATION = CODES.add(
    "broken-kustomization",
    "error",
    "kustomize refuses a folder, or a Flux Kustomization's path does not exist.",
    "Correct it, or leave it out with --exclude. Nothing in it was checked.",
)
REJECTED_MANIFEST = CODES.add(
    "rejected-manifest",
    "error",
    "The API server would refuse an object for a value's type, or for its apiVersion.",
    "Correct it, or it cannot be applied.",
)
