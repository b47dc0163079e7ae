"""The plugin for Hermes Agent. Hermes goes on if a callback raises, so none does."""

import contextlib
import functools
import json
import logging
import os
import re
import uuid
from collections.abc import Callable
from typing import Any, TypeVar

from ._native import Broker, KeyfoldError

Args = dict[str, Any]
T = TypeVar("T")

PICTURE = re.compile(r"data:image/[\w.+-]+;base64,[\w+/=]+")

log = logging.getLogger(__name__)


def register(ctx: Any) -> None:  # noqa: ANN401
    plugin = Plugin(lambda: str(ctx.profile_name))
    ctx.register_hook("pre_tool_call", plugin.before)
    ctx.register_hook("transform_terminal_output", plugin.terminal_output)
    ctx.register_hook("transform_tool_result", plugin.result)
    ctx.register_middleware("tool_execution", plugin.around)
    ctx.register_middleware("llm_request", plugin.request)


class Plugin:
    def __init__(self, hermes_profile: Callable[[], str]) -> None:
        self.hermes_profile = hermes_profile
        self.missing: set[str] = set()

    @functools.cached_property
    def broker(self) -> Broker:
        return Broker()

    def with_profile(self, work: Callable[[str | None], T]) -> T:
        """Does `work` for the profile that is named as Hermes' is, or for none if there is none."""
        name = self.hermes_profile()
        chosen = os.environ.get("KEYFOLD_PROFILE") if name == "custom" else None
        name = chosen or ("default" if name == "custom" else name)
        try:
            return work(name)
        except KeyfoldError as error:
            if chosen or error.code != "unknown_profile":
                raise
        if name not in self.missing:
            self.missing.add(name)
            log.warning("keyfold has no profile %s; `keyfold import hermes` makes it", name)
        return work(None)

    def before(
        self, tool_name: str, args: Args, task_id: str = "", session_id: str = "", **_: object
    ) -> dict[str, str] | None:
        try:
            cwd, session = folder(tool_name, args, task_id), session_id or None
            said = self.with_profile(
                lambda name: self.broker.before_tool(
                    name, tool_name, args, session=session, cwd=cwd
                )
            )
            key = [self.hermes_profile(), *sorted(one.rule for one in said.findings)]
        except BaseException as error:
            return {"action": "block", "message": f"keyfold: {cause(error)}"}
        for note in said.notes:
            log.warning("keyfold: %s", note)
        if said.reason is None:
            return None
        if said.verdict == "deny":
            return {"action": "block", "message": said.reason}
        # Hermes remembers an answer by this key, and some findings need a person each time.
        if any(one.level != "ask" for one in said.findings):
            key.append(uuid.uuid4().hex)
        return {
            "action": "approve",
            "message": said.reason,
            "rule_key": ":".join(["keyfold", *key]),
        }

    def terminal_output(self, command: str, output: str, **_: object) -> str | None:
        """Before Hermes' own masks, which would leave parts of a value that nothing then knows."""
        clean = self.clean("terminal", {"command": command}, output, "", wrap=False)
        return None if clean == output else clean

    def around(
        self,
        tool_name: str,
        args: Args,
        next_call: Callable[[Args], object],
        session_id: str = "",
        task_id: str = "",
        **_: object,
    ) -> object:
        """Only one plugin's transform counts, and some tools have none. This one always does."""
        result = next_call(args)
        if tool_name == "read_file":
            with contextlib.suppress(Exception):
                args = args | {
                    "path": os.path.join(
                        folder(tool_name, args, task_id) or "", os.path.expanduser(args["path"])
                    )
                }
        return self.clean_all(tool_name, args, result, session_id)

    def result(
        self, tool_name: str, args: Args, result: object, session_id: str = "", **_: object
    ) -> str | None:
        clean = (
            self.clean(tool_name, args, result, session_id, None)
            if isinstance(result, str)
            else None
        )
        return None if clean == result else clean

    def request(self, request: Args, **_: object) -> dict[str, object]:
        """A background command's output reaches the model in a notice, which no tool gives."""

        def without_secrets(part: object) -> object:
            if isinstance(part, dict):
                return {key: without_secrets(one) for key, one in part.items()}
            if isinstance(part, list):
                return [without_secrets(one) for one in part]
            if isinstance(part, str) and "Background process " in part:
                return self.clean("notice", {}, part, "", wrap=False)
            return part

        return {"request": without_secrets(request)}

    def clean_all(self, tool: str, args: Args, result: object, session: str) -> object:
        """A result with a picture is a dictionary, in which the picture is a `data:` URL."""
        if isinstance(result, dict):
            return {key: self.clean_all(tool, args, one, session) for key, one in result.items()}
        if isinstance(result, list):
            return [self.clean_all(tool, args, one, session) for one in result]
        if isinstance(result, str) and not PICTURE.fullmatch(result):
            return self.clean(tool, args, result, session, wrap=False)
        return result

    def clean(self, tool: str, args: Args, result: str, session: str, wrap: bool | None) -> str:
        try:
            return self.with_profile(
                lambda name: self.broker.after_tool(
                    name, tool, args, result, session=session or None, wrap=wrap
                )
            )
        except BaseException as error:
            return json.dumps({"error": f"keyfold withheld this result: {cause(error)}"})


def cause(error: BaseException) -> str:
    """Only keyfold's own errors are known to hold no value."""
    return (
        str(error)
        if isinstance(error, KeyfoldError)
        else f"the plugin failed with {type(error).__name__}"
    )


def folder(tool: str, args: Args, task: str) -> str | None:
    """Where Hermes would run the call, or take a relative path from."""
    try:
        from tools.file_tools import _resolve_base_dir
    except ImportError:
        base = os.environ.get("TERMINAL_CWD") or os.getcwd()
    else:
        base = str(_resolve_base_dir(task or "default"))
    named = args.get("workdir") if tool == "terminal" else None
    return os.path.join(base, os.path.expanduser(named or ""))
