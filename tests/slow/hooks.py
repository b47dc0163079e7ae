"""What schemathesis loads for `fuzz.py`."""

import json
import os
from typing import Any

import schemathesis


def last_event(_context: object, response: schemathesis.Response) -> object:
    """The document's schema is that of one line."""
    return [json.loads(line) for line in response.content.splitlines()][-1]


def before_call(_context: object, case: "schemathesis.Case[Any]", _options: object) -> None:
    """An admin finds its own token in the list, and must not revoke it."""
    if case.path_parameters.get("id") == os.environ["OWN_TOKEN_ID"]:
        case.path_parameters["id"] = "spared"


schemathesis.deserializer("application/x-ndjson")(last_event)
schemathesis.hook(before_call)
