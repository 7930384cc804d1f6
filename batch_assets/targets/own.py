"""A user's own writer as a target."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import sqlalchemy as sa

from batch_assets.databases import Database
from batch_assets.model.chunks import Outcome
from batch_assets.model.context import BatchContext
from batch_assets.model.errors import ConfigurationError, user_code
from batch_assets.model.hooks import Writer
from batch_assets.model.plans import Plan
from batch_assets.model.ports import ChunkWriter, Contents, Target
from batch_assets.model.spelling import Spelling
from batch_assets.targets.binding import Surroundings, bind_target


@bind_target.register
def _bind(declared: type, surroundings: Surroundings) -> Target:
    if not issubclass(declared, Writer):
        return bind_target.dispatch(object)(declared, surroundings)
    return JoinedTarget(declared, surroundings.databases.main)


class JoinedTarget:
    """A writer that writes through the chunk's own transaction."""

    outside = False

    def __init__(self, writer: type[Writer], database: Database) -> None:
        self.writer = writer
        self.database = database

    def check(self, plan: Plan | None = None) -> Sequence[str]:
        return ()

    def columns(self) -> Sequence[str]:
        return ()

    def table_id(self) -> str | None:
        return None

    def contents(self, totals: Sequence[str]) -> Contents | None:
        return None

    @contextmanager
    def open(self, batch: BatchContext, source_columns: Sequence[str], spelling: Spelling) -> Iterator[ChunkWriter]:
        with closing(self.writer(batch)) as writer:
            with user_code(f"in {self.writer.__name__}.open"):
                writer.open()
            yield JoinedWriter(writer, self.database)

    def complete(self) -> None:
        pass


class JoinedWriter:
    def __init__(self, writer: Writer, database: Database) -> None:
        self.writer = writer
        self.database = database
        self.name = type(writer).__name__

    def limit(self, size: int) -> int:
        return size

    def prepare(self, outcome: Outcome) -> None:
        pass

    def write(self, outcome: Outcome) -> None:
        rows, positions = outcome.output.rows(), outcome.output.positions()
        if not rows:
            return
        with self._lent_connection() as connection:
            refused = self.writer.write(rows, connection) or {}
        for index, reject in refused.items():
            outcome.tell(positions[index], reject.messages)
        outcome.written = len(rows) - len(refused)

    @contextmanager
    def _lent_connection(self) -> Iterator[sa.Connection]:
        def refuse(connection: sa.Connection) -> None:
            raise ConfigurationError(f"{self.name}.write may not commit or roll back: the checkpoint commits with it.")

        connection = self.database.connection
        for event in ("commit", "rollback"):
            sa.event.listen(connection, event, refuse)
        try:
            yield connection
        finally:
            for event in ("commit", "rollback"):
                sa.event.remove(connection, event, refuse)
