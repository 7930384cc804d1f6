"""An application that works on a table while a load does, and remembers each of its commits."""

import random
import threading
import time
from collections import Counter
from contextlib import closing


def accounts(db, count):
    """`doubled` is what a backfill fills. From then on the application keeps it at twice `visits`."""
    db.execute("create table accounts (id integer primary key, visits integer, doubled integer, name varchar(50))")
    db.insert("accounts", [(2 * id, 0, None, f"name {id}") for id in range(1, count + 1)])


class Application:
    """Each thread updates two rows in a transaction, the higher key first; inserts an odd key; or deletes a row."""

    def __init__(self, db, count, *, threads=2, pause=0.0):
        self.db, self.count, self.pause = db, count, pause
        self.errors, self.latencies = [], []
        self.inserted, self.deleted = set(), set()
        self._visits = [Counter() for _ in range(threads)]
        self._done = threading.Event()
        self._threads = [threading.Thread(target=self._work, args=[number]) for number in range(threads)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        for thread in self._threads:
            thread.join()

    def _work(self, number):
        chance = random.Random(number)
        try:
            with closing(self.db.connect()) as connection, closing(connection.cursor()) as cursor:
                while not self._done.wait(self.pause):
                    began = time.perf_counter()
                    self._step(cursor, chance, number)
                    self.latencies.append(time.perf_counter() - began)
        except Exception as error:
            self.errors.append(error)

    def _step(self, cursor, chance, number):
        low, high = sorted(2 * chance.randint(1, self.count) for _ in range(2))
        kind = chance.random()
        if kind < 0.03 and low % 20 == 0:
            cursor.execute(f"delete from accounts where id = {low}")
            self.deleted.add(low)
        elif kind < 0.1 and low // 2 % len(self._threads) == number and low + 1 not in self.inserted:
            cursor.execute(f"insert into accounts values ({low + 1}, 0, 0, 'new')")
            self.inserted.add(low + 1)
        else:
            cursor.execute("begin immediate" if self.db.kind == "sqlite" else "begin")
            for id in (high, low):
                cursor.execute(f"update accounts set doubled = doubled + 2, visits = visits + 1 where id = {id}")
            cursor.execute("commit")
            self._visits[number].update((high, low))

    @property
    def commits(self):
        return len(self.latencies)

    def damage(self):
        """By the table itself: lost commits, stale values, rows that are wrongly there or gone, and errors."""
        visits = sum(self._visits, Counter())
        rows = self.db.rows("select id, visits, doubled from accounts")
        expected = {*range(2, 2 * self.count + 1, 2), *self.inserted} - self.deleted
        return {
            "lost commits": sum(abs(visits[id] - found) for id, found, _ in rows),
            "stale values": sum(doubled != 2 * found for _, found, doubled in rows),
            "wrong rows": len(expected ^ {id for id, _, _ in rows}),
            "errors in the application": len(self.errors),
        }
