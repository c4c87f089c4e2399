"""Python's search for cycles among objects, which can take a fifth of a job."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

OBJECTS_BETWEEN_COLLECTIONS = 100_000


@contextmanager
def fewer_garbage_collections() -> Iterator[None]:
    """The libraries and a large result are millions of objects, which would be searched again and again."""
    usual = gc.get_threshold()
    ours_to_change = 0 < usual[0] < OBJECTS_BETWEEN_COLLECTIONS
    if ours_to_change:
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS, *usual[1:])
    try:
        yield
    finally:
        if ours_to_change:
            gc.set_threshold(*usual)
