"""How often a provider lets one disk be changed. No I/O."""

from collections.abc import Mapping

from tasks.runtime.values.objects import Object, annotations_of, dig
from tasks.volumes.claims import class_of
from tasks.volumes.settings import Budget

# Four changes a day, and none while the last is optimizing, which takes up to about six hours for
# each TiB. The driver reports success as that begins.
EBS = Budget(changes=4, per=86400, settling=6 * 3600)
_BY_DRIVER = dict.fromkeys(
    ("ebs.csi.aws.com", "ebs.csi.eks.amazonaws.com", "kubernetes.io/aws-ebs"), EBS
)
_PROVISIONER = "volume.kubernetes.io/storage-provisioner"


def budget_for(
    claim: Object, classes: Mapping[str, Object] | None, given: Mapping[str, Budget]
) -> Budget | None:
    """The one in the settings, with what it leaves out taken from the driver's."""
    name = class_of(claim) or ""
    driver = dig(classes, name, "provisioner") or annotations_of(claim).get(_PROVISIONER, "")
    own, known = given.get(name), _BY_DRIVER.get(driver)
    if own and known and own.settling is None:
        return own.model_copy(update={"settling": known.settling})
    return own or known
