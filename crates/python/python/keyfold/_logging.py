import logging
import sys
from collections.abc import Callable, Iterator
from typing import Any

from ._native import Broker, KeyfoldError, current_profile

_STANDARD = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime"}
_FORMATTER = logging.Formatter()


class RedactingFilter(logging.Filter):
    """Masks secrets in a record's message, traceback and `extra` fields.

    It knows `profile`, that of the caller's scope, those that an exception came out of, and this
    process's secret variables. Add it to a handler: a logger's filters miss its children's records.
    """

    def __init__(self, broker: Broker, profile: str | None = None) -> None:
        super().__init__()
        self._broker, self._profile = broker, profile
        broker.redact(profile, "")

    def filter(self, record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else sys.exc_info()[1]
        profiles = {self._profile, current_profile(), *_scopes_left_by(error)} - {None}

        def clean(text: str) -> str:
            try:
                for profile in [*profiles, None]:
                    text = self._broker.redact(profile, text)
            except KeyfoldError as failure:
                return f"[withheld: {failure}]"
            return text

        _clean_message(record, clean)
        if record.exc_info:
            record.exc_text = _FORMATTER.formatException(record.exc_info)
        record.exc_info = None
        record.exc_text = record.exc_text and clean(record.exc_text)
        record.stack_info = record.stack_info and clean(record.stack_info)
        for name in vars(record).keys() - _STANDARD:
            setattr(record, name, _field(name, getattr(record, name), clean))
        return True


def _scopes_left_by(error: BaseException | None) -> Iterator[str]:
    waiting, seen = [error], set()
    while waiting:
        if (one := waiting.pop()) is not None and id(one) not in seen:
            seen.add(id(one))
            yield from getattr(one, "_keyfold_profiles", ())
            waiting += [one.__cause__, one.__context__]
            waiting += one.args[1] if type(one).__name__.endswith("ExceptionGroup") else []


def _clean_message(record: logging.LogRecord, clean: Callable[[str], str]) -> None:
    """Keeps the arguments apart if it can, since some formatters read them."""
    try:
        masked = clean(record.getMessage())
    except Exception:
        # The handler would report the mistake with the arguments as they are.
        masked = clean(f"{_shown(record.msg)} {_shown(record.args)}")
    if isinstance(record.args, tuple):
        record.args = tuple(_field("arg", one, clean) for one in record.args)
    try:
        is_same = record.getMessage() == masked
    except Exception:
        is_same = False
    if not is_same:
        record.msg, record.args = masked, ()


def _shown(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return object.__repr__(value)


def _field(name: str, value: Any, clean: Callable[[str], str]) -> Any:  # noqa: ANN401
    """`value` itself, unless its text holds a secret or is one by its name."""
    text = _shown(value)
    masked = clean(text)
    if masked == text and isinstance(value, str):
        masked = clean(f'{name}="{text}"').removeprefix(f'{name}="').removesuffix('"')
    return value if masked == text else masked
