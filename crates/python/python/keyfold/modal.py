"""Runs a profile's commands in a Modal sandbox: guarded, with its secrets, and redacted."""

import uuid
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING

import modal

from ._native import Broker, KeyfoldError, Redactor

if TYPE_CHECKING:
    from ._native import _Approve

UNPACK = 'umask 077 && mkdir "$1" && tar -xf - -C "$1"'
# The command's text is for bash, which an image need not have.
SHELL = 'if command -v bash >/dev/null; then exec bash "$@"; else exec sh "$@"; fi'
PIECE = 1 << 20


@dataclass(frozen=True)
class Completed:
    """A command that has ended. Its output is redacted."""

    returncode: int
    stdout: str
    stderr: str


class ModalSandbox:
    """A sandbox of yours, for one profile. It is left running, and is for no other profile."""

    def __init__(self, broker: Broker, profile: str, sandbox: modal.Sandbox) -> None:
        self.broker, self.profile, self.sandbox = broker, profile, sandbox

    def run(
        self,
        command: str | Sequence[str],
        *,
        timeout: int | None = None,
        workdir: str | None = None,
        session: str | None = None,
        approve: "_Approve | None" = None,
        on_output: Callable[[str, bytes], object] = lambda stream, chunk: None,
    ) -> Completed:
        """As `Broker.run`. `on_output` gets `"stdout"` or `"stderr"`, and each redacted chunk.

        The values go to this command alone, and its files are removed when it ends.
        """
        order = self.broker.consign(self.profile, command, session=session, approve=approve)
        folder, tar, status = f"/tmp/keyfold-{uuid.uuid4().hex}", order.tar(), None
        argv = (
            ["sh", "-c", SHELL, "sh", *order.argv[1:]] if isinstance(command, str) else order.argv
        )

        def pump(name: str, chunks: Iterable[bytes], redactor: Redactor) -> str:
            clean = [b""]
            for chunk in chunks:
                clean.append(redactor.feed(chunk))
                on_output(name, clean[-1])
            clean.append(redactor.finish())
            on_output(name, clean[-1])
            return b"".join(clean).decode(errors="replace")

        aside = ThreadPoolExecutor(1)
        try:
            if tar:
                self._quietly(["sh", "-c", UNPACK, "sh", folder], tar, "delivered")
            secret = modal.Secret.from_dict(dict(order.env(folder)))
            process = self.sandbox.exec(
                *argv, secrets=[secret], timeout=timeout, workdir=workdir, text=False
            )
            process.stdin.write_eof()
            process.stdin.drain()
            errors = aside.submit(pump, "stderr", process.stderr, order.stderr)
            stdout, stderr = pump("stdout", process.stdout, order.stdout), errors.result()
            status = process.wait()
        finally:
            aside.shutdown(wait=False)
            order.finish(status if status in range(256) else None)
            if tar:
                try:
                    self._quietly(["rm", "-rf", folder], b"", "removed")
                except Exception as error:
                    # The sandbox may have ended, and the command's own result counts for more.
                    warnings.warn(f"{folder} is left in the sandbox: {error}", stacklevel=2)
        return Completed(status, stdout, stderr)

    def _quietly(self, argv: list[str], data: bytes, done: str) -> None:
        process = self.sandbox.exec(*argv, text=False)
        for at in range(0, len(data), PIECE):
            process.stdin.write(data[at : at + PIECE])
            process.stdin.drain()
        process.stdin.write_eof()
        process.stdin.drain()
        if process.wait() != 0:
            said = self.broker.redact(self.profile, process.stderr.read()).decode(errors="replace")
            error = KeyfoldError(f"the credential files could not be {done}: {said.strip()}")
            error.code = "file"
            raise error
