"""Parallel, resumable batch loads with every row accounted for. These names are the public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from batch_assets.errors import Abort, BatchAssetsError, ConfigurationError, LoadFailed, LoadHeld
from batch_assets.model.answers import NOT_SENT, UNKNOWN, Answer
from batch_assets.model.context import BatchContext, current_batch, idempotency_key, load_key, warn
from batch_assets.model.control import Control
from batch_assets.model.hooks import Analyzer, CollectedChunk, Processor, Reader, Reducer, Writer
from batch_assets.model.messages import Message, Reject, Row
from batch_assets.model.pipeline import Pipeline
from batch_assets.model.plans import Batch, Groups, Ranges
from batch_assets.model.retry import Retry
from batch_assets.model.status import Status
from batch_assets.model.summary import Summary
from batch_assets.model.table import Query, Table
from batch_assets.model.throttle import Throttle
from batch_assets.model.translation import KeyOf, ValueMap
from batch_assets.model.verification import Verification

if TYPE_CHECKING:
    from batch_assets.engine.local import run
    from batch_assets.engine.verification.local import verify
    from batch_assets.processors.frame import Frame
    from batch_assets.processors.sql import Sql
    from batch_assets.sources.files import Files
    from batch_assets.targets.outside.call import Call
    from batch_assets.targets.outside.http import Http, OAuth2
    from batch_assets.targets.outside.odata import OData

__all__ = [
    "NOT_SENT",
    "UNKNOWN",
    "Abort",
    "Analyzer",
    "Answer",
    "Batch",
    "BatchAssetsError",
    "BatchContext",
    "Call",
    "CollectedChunk",
    "ConfigurationError",
    "Control",
    "Files",
    "Frame",
    "Groups",
    "Http",
    "KeyOf",
    "LoadFailed",
    "LoadHeld",
    "Message",
    "OAuth2",
    "OData",
    "Pipeline",
    "Processor",
    "Query",
    "Ranges",
    "Reader",
    "Reducer",
    "Reject",
    "Retry",
    "Row",
    "Sql",
    "Status",
    "Summary",
    "Table",
    "Throttle",
    "ValueMap",
    "Verification",
    "Writer",
    "current_batch",
    "idempotency_key",
    "load_key",
    "run",
    "verify",
    "warn",
]

# These bring SQLAlchemy with them, which the command line must not wait for before it starts its fork server.
_ON_FIRST_USE = {
    "Call": "targets.outside.call",
    "Files": "sources.files",
    "Frame": "processors.frame",
    "Http": "targets.outside.http",
    "OAuth2": "targets.outside.http",
    "OData": "targets.outside.odata",
    "Sql": "processors.sql",
    "run": "engine.local",
    "verify": "engine.verification.local",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_ON_FIRST_USE[name]}"), name)
