import logging
from collections.abc import Callable
from typing import Any

from ._native import Broker, KeyfoldError, current_profile

_STANDARD = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime"}
_FORMATTER = logging.Formatter()


class RedactingFilter(logging.Filter):
    """Masks secrets in a record's message, traceback and `extra` fields.

    It knows `profile`, or else that of the caller's scope, and this process's secret variables. Add it
    to a handler: a logger's own filters do not see its children's records.
    """

    def __init__(self, broker: Broker, profile: str | None = None) -> None:
        super().__init__()
        self._broker, self._profile = broker, profile
        broker.redact(profile, "")

    def filter(self, record: logging.LogRecord) -> bool:
        profile = self._profile or current_profile()

        def clean(text: str) -> str:
            try:
                own = self._broker.redact(profile, text) if profile else text
                return self._broker.redact(None, own)
            except KeyfoldError as error:
                return f"[withheld: {error}]"

        try:
            message = record.getMessage()
        except Exception:
            # The handler would report the mistake with the arguments as they are.
            message = f"{_shown(record.msg)} {_shown(record.args)}"
        record.msg, record.args = clean(message), ()
        if record.exc_info:
            record.exc_text = _FORMATTER.formatException(record.exc_info)
        record.exc_info = None
        record.exc_text = record.exc_text and clean(record.exc_text)
        record.stack_info = record.stack_info and clean(record.stack_info)
        for name in vars(record).keys() - _STANDARD:
            setattr(record, name, _field(name, getattr(record, name), clean))
        return True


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
