"""A port on the loopback interface that nobody else can take."""

import _socket
from collections.abc import Iterator
from contextlib import closing, contextmanager


@contextmanager
def listening() -> Iterator[tuple[int, int]]:
    """Yield the descriptor of a listening socket, and its port."""
    with closing(_socket.socket(_socket.AF_INET, _socket.SOCK_STREAM)) as server:
        server.setblocking(True)
        server.bind(("127.0.0.1", 0))
        server.listen(_socket.SOMAXCONN)
        yield server.fileno(), server.getsockname()[1]
