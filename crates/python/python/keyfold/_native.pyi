from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar, final, overload, type_check_only

__all__ = [
    "Assessment",
    "Broker",
    "Completed",
    "Consignment",
    "Finding",
    "KeyfoldError",
    "Lease",
    "Pool",
    "PoolExhaustedError",
    "Redactor",
    "RefusedError",
    "Scope",
    "UnscopedSecretError",
    "__version__",
    "current_profile",
    "get_secret",
]
__version__: str

_Data = TypeVar("_Data", str, bytes)
_Default = TypeVar("_Default")
_Path: TypeAlias = str | PathLike[str]
_Command: TypeAlias = str | Sequence[_Path]
_Decision: TypeAlias = Literal["once", "session", "always", "deny"]

@type_check_only
class _Alert(TypedDict):
    profile: str
    command: str
    findings: list[str]
    choices: list[_Decision]

_Approve: TypeAlias = Callable[[_Alert], _Decision]

class KeyfoldError(Exception):
    """keyfold did not do what was asked. It never holds a value."""

    code: str

class UnscopedSecretError(KeyfoldError):
    """A secret was read outside any scope, in a process that serves many profiles."""

class RefusedError(KeyfoldError):
    """The guard chain did not let a command run."""

class PoolExhaustedError(KeyfoldError):
    """A pool has no key that can be used now."""

@overload
def get_secret(name: str, default: None = None) -> str | None:
    """The current scope's value. With no scope: the process's, or under multiplexing an error."""

@overload
def get_secret(name: str, default: _Default) -> str | _Default: ...
def current_profile() -> str | None:
    """The profile of the scope that the caller is in."""

@final
class Scope:
    """One profile's values, as they were when it was made. Enter it as often as you like."""

    @property
    def profile(self) -> str: ...
    def __enter__(self) -> Scope: ...
    def __exit__(self, _kind: object, error: BaseException | None, _trace: object, /) -> None: ...

@final
class Redactor:
    """One stream, of `str` or of `bytes`. How it is cut into chunks does not change the output."""

    def feed(self, chunk: _Data) -> _Data:
        """All so far but a tail that may still become a secret."""
    def idle(self) -> Any:
        """After 50 ms with no input: as much of that tail as is safe to show."""
    def finish(self) -> Any:
        """The rest, of the type that it was fed; `""` if it was fed nothing."""
    @property
    def masks(self) -> dict[str, int]:
        """Once it has finished: how many masks of each name it wrote."""

@final
class Finding:
    """The chain's have `level` and `safer`; a scan's have `severity` and a place."""

    rule: str
    reason: str
    level: Literal["ask", "person", "deny"] | None
    safer: str | None
    severity: Literal["medium", "high", "critical"] | None
    file: str | None
    line: int | None
    excerpt: str | None

@final
class Assessment:
    """What a guard says, with the fields of its command's JSON. It is true only for `allow`."""

    verdict: Literal["allow", "ask", "deny"]
    findings: list[Finding]
    notes: list[str]
    reason: str | None
    text: str | None
    digest: str | None
    id: str | None
    risk: str | None
    skipped: list[str]
    advisories: list[Finding]
    def __bool__(self) -> bool: ...

@final
class Completed:
    """A command that has ended. Its output is redacted."""

    returncode: int
    stdout: Any
    stderr: Any
    timed_out: bool
    masks: dict[str, int]
    notes: list[str]

@final
class Consignment:
    """A command that has been allowed, for a sandbox that keyfold cannot start itself."""

    argv: list[str]
    stdout: Redactor
    stderr: Redactor
    def env(self, folder: _Path) -> dict[str, str]:
        """Its variables, if its files are unpacked in `folder`."""
    def tar(self) -> bytes | None:
        """Its credential files, if it has any."""
    def finish(self, returncode: int | None) -> None:
        """Records its end."""

@final
class Lease:
    """One key, for one request."""

    @property
    def id(self) -> str: ...
    @property
    def label(self) -> str: ...
    @property
    def value(self) -> str: ...

@final
class Pool:
    """One provider's keys. Share it between threads."""

    def lease(self) -> Lease: ...
    def report(
        self,
        lease: Lease,
        status: int,
        *,
        retry_after: str | float | None = None,
        body: str | bytes | None = None,
    ) -> None:
        """Records what the provider answered."""
    def retry(
        self,
        lease: Lease,
        status: int,
        *,
        retry_after: str | float | None = None,
        body: str | bytes | None = None,
    ) -> Lease:
        """Reports a failure, and leases a key that this request has not tried."""

@final
class Broker:
    """A home. Where `profile` may be `None`, the default policy applies and nothing is audited."""

    def __new__(cls, home: _Path | None = None, multiplex: bool = False) -> Broker:
        """`multiplex` makes a read with no scope an error, in the whole process and for good."""
    @property
    def home(self) -> Path: ...
    def profiles(self) -> list[str]: ...
    def names(self, profile: str) -> list[str]:
        """The variables that its commands get."""
    def scope(self, profile: str) -> Scope: ...
    def redact(self, profile: str | None, data: _Data, *, env_dump: bool = False) -> _Data: ...
    def redactor(self, profile: str | None, *, env_dump: bool = False) -> Redactor: ...
    def check(
        self,
        profile: str | None,
        command: _Command | None = None,
        *,
        code: str | None = None,
        language: str = "python",
        read: _Path | None = None,
        write: _Path | None = None,
        url: str | None = None,
        session: str | None = None,
        cwd: _Path | None = None,
    ) -> Assessment:
        """A verdict on one of `command`, `code`, `read`, `write` and `url`. Nothing is run."""
    def run(
        self,
        profile: str,
        command: _Command,
        *,
        stdin: str | bytes | None = None,
        timeout: float | None = None,
        cwd: _Path | None = None,
        sandbox: str | None = None,
        session: str | None = None,
        approve: _Approve | None = None,
        text: bool = True,
    ) -> Completed:
        """Guards, runs and redacts shell text or a list of words."""
    def consign(
        self,
        profile: str,
        command: _Command,
        *,
        session: str | None = None,
        approve: _Approve | None = None,
    ) -> Consignment: ...
    def pool(self, profile: str, provider: str) -> Pool: ...
    def scan_text(
        self,
        profile: str | None,
        data: str | bytes,
        scope: Literal["all", "context", "strict"] = "context",
    ) -> Assessment: ...
    def scan_context(
        self, profile: str | None, data: str | bytes, name: str = "AGENTS.md"
    ) -> Assessment:
        """Its `text` is what may go to the model."""
    def scan_memory(
        self, profile: str | None, data: str | bytes, name: str = "MEMORY.md"
    ) -> Assessment:
        """Its `text` is what may go to the model."""
    def wrap(self, profile: str | None, data: str | bytes, source: str) -> Assessment:
        """Its `text` is the result of the tool `source`, redacted and marked as untrusted."""
    def scan_skill(
        self, profile: str | None, folder: _Path, source: str, *, force: bool = False
    ) -> Assessment: ...
    def scan_package(self, profile: str | None, command: _Command) -> Assessment: ...
    def write(
        self,
        profile: str,
        kind: Literal["memory", "skill"],
        path: str,
        data: str | bytes | None,
        *,
        append: bool = False,
        summary: str | None = None,
    ) -> Assessment:
        """Applies, stages (`ask`, with an `id`) or refuses a write. With no data it deletes."""
    def before_tool(
        self,
        profile: str | None,
        tool: str,
        args: dict[str, Any],
        *,
        session: str | None = None,
        cwd: _Path | None = None,
    ) -> Assessment:
        """A verdict on a call of one of the tools that the hooks know, with its `reason`."""
    def after_tool(
        self,
        profile: str | None,
        tool: str,
        args: dict[str, Any],
        result: str,
        *,
        session: str | None = None,
        cwd: _Path | None = None,
        wrap: bool | None = None,
    ) -> str:
        """A result, redacted, and wrapped if it is a stranger's words. JSON stays JSON."""
