"""Results that are saved as they come, so that a stopped benchmark can go on."""

import hashlib
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from clepr.common.files import read_json, write_json, write_text

SECONDS_BETWEEN_SAVES = 2


class Journal:
    def __init__(self, home: Path, title: str, code: list[str]) -> None:
        self.title = title
        self.folder = home / hashlib.sha256(" ".join([title, *code]).encode()).hexdigest()[:8]
        self.page, self._file = self.folder / "results.md", self.folder / "journal.json"
        self._state: dict[str, Any] = read_json(self._file) if self._file.exists() else {"parts": {}, "clocks": {}}
        self._shown_table = ""
        self._save()
        print(title, flush=True)

    def has(self, name: str) -> bool:
        return name in self._state["parts"]

    def add(self, name: str, table: str, rows: list[list[str]], failed: bool = False) -> None:
        lines = [f"| {' | '.join(cell.replace('|', '/') for cell in row)} |" for row in rows]
        self._state["parts"][name] = {"table": table, "lines": lines, "failed": failed}
        self._save()
        tables: dict[str, list[str]] = {}
        for part in self._state["parts"].values():
            tables.setdefault(part["table"], []).extend(part["lines"])
        write_text(
            self.page, "\n\n".join([self.title, *("\n".join([top, *body]) for top, body in tables.items())]) + "\n"
        )

    def show(self, name: str) -> None:
        part = self._state["parts"][name]
        if part["table"] != self._shown_table:
            print(f"\n{part['table']}")
        self._shown_table = part["table"]
        print(*part["lines"], sep="\n", flush=True)

    def failures(self) -> list[str]:
        return [name for name, part in self._state["parts"].items() if part["failed"]]

    def clock(self, name: str) -> dict[str, Any]:
        """The `seconds` spent on a piece of work in all its `starts`, and whether it is `done`."""
        return self._state["clocks"].setdefault(name, {"seconds": 0.0, "starts": 0, "done": False})

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        """The time is saved every few seconds, because a kill gives no warning."""
        clock, ended = self.clock(name), threading.Event()
        start = time.monotonic() - clock["seconds"]
        clock["starts"] += 1

        def keep_time() -> None:
            is_over = False
            while not is_over:
                is_over = ended.wait(SECONDS_BETWEEN_SAVES)
                clock["seconds"] = time.monotonic() - start
                self._save()

        thread = threading.Thread(target=keep_time, daemon=True)
        thread.start()
        try:
            yield
            clock["done"] = True
        finally:
            ended.set()
            thread.join()

    def _save(self) -> None:
        write_json(self._file, self._state)
