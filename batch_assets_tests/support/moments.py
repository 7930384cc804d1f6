"""Takes a served database back to an earlier moment."""

from contextlib import closing, suppress

import psycopg
import pymysql


class Moment:
    """All rows of a database. Going back to them is what a failover does, in a fraction of its time."""

    def __init__(self, db):
        self.db = db
        with closing(db.connect()) as connection, closing(connection.cursor()) as cursor:
            self.rows = {}
            for table in self._tables(cursor):
                cursor.execute(f"select * from {table}")
                self.rows[table] = cursor.fetchall()

    def _tables(self, cursor):
        schema = "database()" if self.db.kind == "mariadb" else "'public'"
        cursor.execute(f"select table_name from information_schema.tables where table_schema = {schema}")
        return [name for (name,) in cursor.fetchall()]

    def restore(self):
        with closing(self.db.connect()) as connection, closing(connection.cursor()) as cursor:
            self._end_other_connections(cursor)
            cursor.execute("begin")
            for table in self._tables(cursor):
                cursor.execute(f"delete from {table}")
                if rows := self.rows.get(table):
                    cursor.executemany(f"insert into {table} values ({', '.join(['%s'] * len(rows[0]))})", rows)
            cursor.execute("commit")

    def _end_other_connections(self, cursor):
        if self.db.kind == "mariadb":
            others, end = (
                "id from information_schema.processlist where db = database() and id <> connection_id()",
                "kill {}",
            )
        else:
            others = "pid from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()"
            end = "select pg_terminate_backend({})"
        cursor.execute(f"select {others}")
        for (id,) in cursor.fetchall():
            with suppress(pymysql.Error, psycopg.Error):  # it has just ended
                cursor.execute(end.format(id))
