"""A multi-tenant secret broker for AI agents: scopes, redaction, guards and key pools."""

from ._logging import RedactingFilter
from ._native import (
    Assessment,
    Broker,
    Completed,
    Consignment,
    Finding,
    KeyfoldError,
    Lease,
    Pool,
    PoolExhaustedError,
    Redactor,
    RefusedError,
    Scope,
    UnscopedSecretError,
    __version__,
    current_profile,
    get_secret,
)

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
    "RedactingFilter",
    "Redactor",
    "RefusedError",
    "Scope",
    "UnscopedSecretError",
    "__version__",
    "current_profile",
    "get_secret",
]
