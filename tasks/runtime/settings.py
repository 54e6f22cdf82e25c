"""The settings that all systems share, and the types for each system's own section."""

import os
import re
from contextvars import ContextVar
from datetime import UTC, date, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)
from pydantic.fields import FieldInfo
from pydantic_settings import NoDecode

from tasks.runtime.findings.finding import Finding
from tasks.runtime.values import clock
from tasks.runtime.values.clock import parse_duration
from tasks.runtime.values.dns import is_label

POD_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")

# The folder of the settings file while it is being validated.
base_folder: ContextVar[Path] = ContextVar("base_folder", default=Path())


def _seconds(value: Any) -> Any:
    return parse_duration(value) if isinstance(value, str) else value


def _words(value: Any) -> Any:
    return re.findall(r"""[^\s,\[\]"']+""", value) if isinstance(value, str) else value


def not_blank(value: Any) -> Any:
    if value is None or (isinstance(value, str) and not _words(value) and "[" not in value):
        raise ValueError("it is blank. Name some, or leave it out to take the default")
    return value


def _beside_settings_file(path: Path) -> Path:
    return (base_folder.get() / path.expanduser()).absolute()


def _home_namespace() -> str:
    return POD_NAMESPACE_FILE.read_text().strip() if POD_NAMESPACE_FILE.exists() else "default"


Duration = Annotated[float, BeforeValidator(_seconds), Field(ge=0, allow_inf_nan=False)]
Interval = Annotated[Duration, Field(gt=0)]
Words = Annotated[list[str], NoDecode, BeforeValidator(_words)]
WordsOrAll = Annotated[Words, BeforeValidator(not_blank)]  # name it in `never_blank` too
FilePath = Annotated[Path, AfterValidator(_beside_settings_file)]
Port = Annotated[int, Field(ge=1, le=65535)]


def is_duration(field: FieldInfo) -> bool:
    return any(getattr(each, "func", None) is _seconds for each in field.metadata)


class Section(BaseModel):
    """A block of settings. A system's own block names its top-level `key`."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True
    )
    key: ClassVar[str]
    # What the fleet tells commands through Redis, as pydantic's `include`. Never a credential.
    shared: ClassVar[Any] = None
    # Lists that limit what is allowed. A template that left one blank must not lift the limit.
    never_blank: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _blank_means_default(cls, values: Any) -> Any:
        if isinstance(values, dict):
            defaulted = cls.model_fields.keys() - cls.never_blank
            return {k: v for k, v in values.items() if v is not None or k not in defaulted}
        return values


SectionT = TypeVar("SectionT", bound=Section)


class KubeSettings(Section):
    qps: float = Field(200, gt=0, description="Requests a second, per process and cluster.")
    burst: int = Field(400, ge=1, description="Requests that may go out at once.")
    timeout: Interval = Field(10, description="How long one request may take.")
    watch_silence: Interval = Field(75, description="A watch this silent is opened again.")


class WorkerSettings(Section):
    concurrency: int = Field(4, ge=1, description="Child processes per worker.")
    lease: Interval = Field(10, description="How long a dead worker keeps its keys.")
    child_memory_mib: int = Field(
        300, ge=1, description="A child that has used more is replaced after its message."
    )


class FlowerSettings(Section):
    address: str = Field("127.0.0.1", description="Any but loopback requires `basic_auth`.")
    port: Port = Field(5555, description="Where Flower listens.")
    basic_auth: SecretStr | None = Field(
        None, description="`user:password`, or several with commas."
    )
    max_tasks: int = Field(10_000, ge=1, description="Tasks that Flower remembers.")

    @field_validator("basic_auth")
    @classmethod
    def _whole_logins(cls, logins: SecretStr) -> SecretStr:
        # Flower splits at commas, which would quietly cut a password short.
        text = logins.get_secret_value().strip()
        if not all(re.fullmatch("[ -9;-~]+:[ -~]+", login) for login in text.split(",")):
            raise ValueError("write user:password in ASCII; a comma begins another user")
        return SecretStr(text)


class MonitoringSettings(Section):
    address: str = Field(
        "127.0.0.1", description='Where the two ports below listen; `""` is every address.'
    )
    leader_port: Port | None = Field(None, description="A leader's metrics and probes.")
    worker_port: Port | None = Field(None, description="A worker's probes.")
    stall_after: Interval = Field(60, description="A process stuck this long fails `/livez`.")


class LogSettings(Section):
    level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="`debug`, `info`, `warning` or `error`."
    )
    format: Literal["auto", "json", "text"] = Field(
        "auto", description="`json`, `text`, or `auto` for text on a terminal."
    )

    @field_validator("level", "format", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value


class SandboxSettings(Section):
    binaries: FilePath | None = Field(None, description="A folder of binaries: no download.")
    channel: str = Field("conda-forge", description="A conda channel's name or a mirror's URL.")


class Silence(Section):
    never_blank = ("subjects",)

    code: str = Field(description="The finding's code.")
    system: str | None = Field(None, description="Its system. Needed if several have that code.")
    subjects: WordsOrAll = Field([], description="Such as `service/shop/*`. By default, all.")
    until: date | None = Field(None, description="The last day, in UTC. By default, for ever.")

    def covers(self, finding: Finding) -> bool:
        return (
            finding.code == self.code
            and self.system in (None, finding.system)
            and any(fnmatchcase(finding.subject, each) for each in self.subjects or ["*"])
            and (
                self.until is None or datetime.fromtimestamp(clock.now(), UTC).date() <= self.until
            )
        )


class Settings(Section):
    shared: ClassVar[Any] = {
        "systems",
        "namespaces",
        "home_namespace",
        "obey_all_pauses",
        "silences",
    }
    never_blank = ("systems", "namespaces")

    redis_url: SecretStr = Field(
        SecretStr("redis://127.0.0.1:6379/0"),
        description="`redis://`, `rediss://` (TLS), `sentinel://` or `sentinels://` (TLS).",
    )
    redis_password: SecretStr | None = Field(None, description="Used if the URL has none.")
    redis_prefix: str = Field(
        "kubetend", pattern=r"^[\w.:-]+$", description="Begins every Redis key."
    )
    systems: WordsOrAll = Field([], description="The systems to run. By default, all.")
    namespaces: WordsOrAll = Field(
        [], description="The namespaces to serve. By default, or with `[]`, all."
    )
    home_namespace: str = Field(
        default_factory=_home_namespace,
        description="Holds the fleet's own records. By default the pod's, else `default`.",
    )
    obey_all_pauses: bool = Field(
        False,
        description="Also obey other fleets' pauses. On under `up` and `--standalone`, and "
        "outside a pod while `home_namespace` is not set.",
    )
    kubeconfig: str | None = Field(None, description="By default `KUBECONFIG`, else the pod.")
    context: str | None = Field(None, description="The kubeconfig context.")
    silences: list[Silence] = Field([], description="Findings to leave out of lists and alerts.")
    kube: KubeSettings = KubeSettings()
    worker: WorkerSettings = WorkerSettings()
    flower: FlowerSettings = FlowerSettings()
    monitoring: MonitoringSettings = MonitoringSettings()
    log: LogSettings = LogSettings()
    sandbox: SandboxSettings = SandboxSettings()

    @model_validator(mode="after")
    def _without_a_home_it_is_local(self) -> Self:
        named = self.model_fields_set & {"home_namespace", "obey_all_pauses"}
        if not named and not POD_NAMESPACE_FILE.exists():
            vars(self)["obey_all_pauses"] = True  # a default, so not among the fields that are set
        return self

    @field_validator("redis_password", mode="before")
    @classmethod
    def _not_a_number(cls, password: Any) -> Any:
        if isinstance(password, int | float):
            raise ValueError("put it in quotes: YAML reads digits as a number, and may change them")
        return password

    @field_validator("systems")
    @classmethod
    def _some_system(cls, names: list[str]) -> list[str]:
        if not names:
            raise ValueError("it is empty. Name some, or leave it out to run all")
        return names

    @field_validator("namespaces")
    @classmethod
    def _real_names(cls, names: list[str]) -> list[str]:
        for name in names:
            if not is_label(name):
                raise ValueError(f"{name!r} is no namespace's name; to serve all, leave this out")
        return list(dict.fromkeys(names))

    @field_validator("kubeconfig")
    @classmethod
    def _absolute_paths(cls, paths: str) -> str:
        return os.pathsep.join(
            str(_beside_settings_file(Path(path))) for path in paths.split(os.pathsep) if path
        )

    def section(self, model: type[SectionT]) -> SectionT:
        """A system's own settings."""
        section: SectionT = getattr(self, model.key)
        return section

    def is_silenced(self, finding: Finding) -> bool:
        return any(silence.covers(finding) for silence in self.silences)

    def serves(self, namespace: str) -> bool:
        return not self.namespaces or namespace in self.namespaces

    @property
    def scopes(self) -> list[str | None]:
        """What to list or watch in turn: each served namespace, or None for all at once."""
        return [*self.namespaces] or [None]
