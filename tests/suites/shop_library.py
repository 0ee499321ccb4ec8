"""One class for each thing that a scan must tell apart."""

import argparse
import codecs
import copyreg
import functools
import itertools
import os
import threading
import time
from collections import UserList
from collections.abc import Mapping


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


class Buckets(UserList):
    pass


class Stock(Mapping):
    """Comes back with other buckets, in another order, and with the same counts."""

    def __init__(self, counts, room=0):
        self._buckets = Buckets([*counts.items(), *[None] * room])

    def __getitem__(self, name):
        return dict(filter(None, self._buckets))[name]

    def __iter__(self):
        return (pair[0] for pair in self._buckets if pair)

    def __len__(self):
        return sum(1 for _ in self)

    def __reduce__(self):
        return Stock, (dict(reversed([*self.items()])),)


class RoundedStock(Stock):
    def __reduce__(self):
        return RoundedStock, ({name: round(count, -1) for name, count in self.items()},)


class Ledger:
    def __init__(self, file):
        self.reader = codecs.getreader("utf-8")(file)


class Locking:
    def __init__(self):
        self.lock = threading.Lock()


class Calling:
    def __init__(self):
        self.callback = lambda: None


class Counter(Locking, Calling):
    def __init__(self):
        Locking.__init__(self)
        Calling.__init__(self)


class SmallCounter(Locking):
    """Its hook has no say in what is dumped of its attributes."""

    def __getnewargs__(self):
        return ()


class Discount:
    def __init__(self, rate=0.0):
        self.rate = rate

    def __reduce__(self):
        return Discount, ()


class Hours:
    """Comes back with its ends swapped, which only its text shows."""

    def __init__(self, opens, closes, days=()):
        self._opens, self._closes, self._days = opens, closes, set(days)

    def __str__(self):
        return f"{self._opens}-{self._closes} {self._days}"

    def __reduce__(self):
        return Hours, (self._closes, self._opens, self._days)


class Order:
    def __init__(self, customer):
        self.customer, self.paid = customer, True

    def __getstate__(self):
        return vars(self) | {"paid": False}


class Audit:
    def __getstate__(self):
        assert not vars(self)


class Printer:
    def __init__(self):
        self.jobs, self.lock = (job for job in [1]), threading.Lock()


class Spent:
    def __init__(self):
        self.rows = (row for row in [1])
        self.all_rows = list(self.rows)


class Coupon(Discount):
    pass


def reduce_coupon(coupon):
    return Coupon, ()


copyreg.pickle(Coupon, reduce_coupon)


class Proxy:
    def __init__(self, target):
        self._target = target

    def __getattr__(self, name):
        return getattr(self._target, name)


class Sorter:
    def key(self):
        return lambda row: row

    def basket(self):
        return Basket(self.key())


def rounder():
    return lambda price: round(price)


def decorated():
    holder = argparse.Namespace(lock=threading.Lock())
    holder.round = rounder()
    return holder


ANY = Label(0, 0)


class Filter:
    def __init__(self):
        self._label = ANY

    def matches(self, label):
        return self._label is ANY or self._label == label


class Slow:
    """No step takes long, but there are many."""

    def __reduce__(self):
        time.sleep(0.4)
        return Slow, ()


class Stuck:
    def __reduce__(self):
        time.sleep(600)


class Counted:
    """Is pickled by its function's name, as `lru_cache` is."""

    def __init__(self, function):
        functools.update_wrapper(self, function)

    def __reduce__(self):
        return self.__qualname__


class Wiper:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        os.remove(os.path.join(".", "".join("log")))
        return Wiper, (None,)


class Kind(type):
    pass


class Catalog:
    def __init__(self):
        class Entry(metaclass=Kind):
            pass

        self.entry = Entry


def doubler():
    return lambda price: 2 * price


def product(name):
    return type(name, (), {})
