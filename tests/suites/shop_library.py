"""One class for each thing that a scan must tell apart."""

import functools
import itertools
import os
import threading


class Table:
    """Loses two private attributes, of which a property shows one."""

    def __init__(self, rows, groups=1):
        self.rows, self._groups, self._masked = rows, groups, groups > 1

    @property
    def group_count(self):
        return self._groups

    def __reduce__(self):
        return Table, (self.rows,)


class Basket:
    """Is healthy, but holds a table."""

    def __init__(self, table):
        self.table = table


class Memo:
    """Loses a private list that nothing shows."""

    def __init__(self, seen=()):
        self._seen = list(seen)

    def __reduce__(self):
        return Memo, ()


class Ticket(Memo):
    """Its property differs between any two readings."""

    _numbers = itertools.count()

    @property
    def number(self):
        return next(self._numbers)

    def __reduce__(self):
        return Ticket, ()


class Receipt(Memo):
    """Reading it would write a file and start a process."""

    @property
    def printed(self):
        with open("receipt.txt", "w") as file:
            return file.write(str(self._seen))

    @property
    def mailed(self):
        return os.system(f"echo {len(self._seen)} > mail.txt")

    def __reduce__(self):
        return Receipt, ()


class Queue:
    def __init__(self):
        self.waiting = [1]

    def __getstate__(self):
        self.waiting.clear()
        return vars(self)


class Stream:
    def __init__(self):
        self.rows = (row for row in [1])


class Till:
    def __init__(self, is_shared):
        self.is_shared, self.lock = is_shared, threading.Lock() if is_shared else None


class Key:
    def __reduce__(self):
        raise TypeError("a Key stays in its process")


class SoldOutError(Exception):
    def __init__(self, item, count):
        super().__init__(f"{count} of {item}")


class Label:
    def __init__(self, width, height):
        self.width, self.height = width, height


class Shelf:
    """Its hook blanks a part that is healthy by itself."""

    def __init__(self, label):
        self.label = label

    def __reduce__(self):
        return Shelf, (Label(0, 0),)


class Prices(dict):
    """Answers from a table of its own, and leaves the inherited one stale."""

    def __init__(self, **prices):
        super().__init__(prices)
        self._prices = prices

    def __getitem__(self, name):
        return self._prices[name]

    def __setitem__(self, name, price):
        self._prices[name] = price

    def items(self):
        return self._prices.items()

    def __repr__(self):
        return repr(self._prices)

    def __reduce__(self):
        return functools.partial(Prices, **self._prices), ()
