"""Calls into the rampmeter component through the wasmtime package."""

import threading
from pathlib import Path
from typing import Any

from wasmtime import Engine, Store
from wasmtime.component import Component, Linker, Record

SECOND = 1_000_000_000


def record(**fields: object) -> Record:
    """A WIT record. An underscore in a field's name stands for a hyphen."""
    value = Record()
    for name, field in fields.items():
        setattr(value, name.replace("_", "-"), field)
    return value


class Pacer:
    """One instance of the component, which any thread may call."""

    def __init__(self, path: Path) -> None:
        engine = Engine()
        self._store = Store(engine)
        # The component imports nothing, so the linker stays empty.
        self._instance = Linker(engine).instantiate(self._store, Component.from_file(engine, path))
        self._lock = threading.Lock()

    def call(self, interface: str, function: str, *args: object) -> Any:
        """Calls a function of the WIT world, and raises ValueError if it returns an error."""
        with self._lock:
            store, instance = self._store, self._instance
            exports = instance.get_export_index(store, f"rampmeter:pacing/{interface}@0.1.0")
            index = instance.get_export_index(store, function, exports) if exports else None
            func = instance.get_func(store, index) if index else None
            if func is None:
                raise LookupError(f"the component has no {function} in {interface}")
            answer = func(store, *args)
        # wasmtime unwraps a `result`, and in this world only errors are strings.
        if isinstance(answer, str):
            raise ValueError(answer)  # noqa: TRY004
        return answer

    def bucket(self, method: str, *args: object) -> Any:
        """Calls a method of a bucket, which is the first argument."""
        return self.call("buckets", f"[method]bucket.{method}", *args)
