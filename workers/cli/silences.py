"""The silences that a repository keeps beside its manifests."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import ValidationError

from tasks.runtime.config import documents
from tasks.runtime.config.validation import explain
from tasks.runtime.settings import Section, Silence
from workers.systems import check_silence

NAME = ".kubetend.yaml"


class _File(Section):
    """It takes no other setting: a pull request must not choose a kubeconfig or a Redis."""

    silences: tuple[Silence, ...] = ()


def silences_beside(files: Sequence[str]) -> Iterator[Silence]:
    """From the working folder, and from each folder that was given."""
    for path in dict.fromkeys(Path(folder, NAME) for folder in (files and (".", *files))):
        if os.path.isfile(path):  # noqa: PTH113 (it never raises)
            for document in documents.read_documents(path, documents.MIB):
                try:
                    silences = _File.model_validate(document).silences
                except ValidationError as error:
                    raise explain(error, _File, str(path)) from None
                for silence in silences:
                    check_silence(silence)
                    yield silence
