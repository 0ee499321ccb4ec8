"""numpy's generators, one of which is the library's global one."""

from .._snapshot.parts import GLOBAL_GENERATOR, Adapter

ADAPTERS = {
    "numpy.random.mtrand.RandomState": Adapter(None, complete=True, identity=GLOBAL_GENERATOR),
}
