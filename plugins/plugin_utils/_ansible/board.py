"""The lines at the foot of a terminal that show what is in work, and are drawn again as that changes."""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .._base.phrases import span

_ERASE_BELOW = "\r\x1b[J"
# A line that wrapped would put the cursor a row off.
_NO_WRAP, _WRAP = "\x1b[?7l", "\x1b[?7h"


class Board:
    """The cursor rests at its first line, so whatever else is written there only has to erase what is below."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._lock = threading.RLock()
        self._task, self._finished, self._expected = "", 0, 0
        # By host: since when it is in work, and what it last said.
        self._hosts: dict[str, tuple[float, str]] = {}
        # The turns that are done, all turns, and when the last is expected to end.
        self._turns: tuple[int, int, float | None] | None = None
        self._drawn = False

    def keep_drawing(self) -> None:
        def draw() -> None:
            while True:
                time.sleep(0.2)
                with self._lock, suppress(OSError):
                    self._draw()

        threading.Thread(target=draw, daemon=True).start()

    def begin_task(self, name: str, hosts: int) -> None:
        with self._lock:
            self._task, self._finished, self._expected = name, 0, hosts

    def working(self, host: str, what: str = "") -> None:
        with self._lock:
            since, said = self._hosts.get(host, (0.0, ""))
            self._hosts[host] = (since if said or (since and not self._turns) else time.monotonic(), what)

    def finished(self, host: str) -> None:
        with self._lock:
            self._finished += self._hosts.pop(host, None) is not None

    def count_turns(self, done: int, total: int, left: float | None) -> None:
        with self._lock:
            self._turns = (done, total, None if left is None else time.monotonic() + left) if done < total else None

    def close(self) -> None:
        with self.erased():
            self._task, self._turns = "", None
            self._hosts.clear()

    @contextmanager
    def erased(self) -> Iterator[None]:
        """For other output to be written meanwhile."""
        with self._lock:
            if self._drawn:
                os.write(self._descriptor, _ERASE_BELOW.encode())
                self._drawn = False
            yield

    def lines(self, rows: int) -> list[str]:
        now, room = time.monotonic(), max(1, rows - 3)
        # A host that has said nothing would only flicker if it has just begun. In a roll it waits for its turn.
        shown = {host: each for host, each in self._hosts.items() if each[1] or (now - each[0] > 2 and not self._turns)}
        width = max(map(len, shown), default=0)
        lines = [f"  {host:{width}}  {span(now - since):>7}  {what}" for host, (since, what) in shown.items()]
        more = [f"  and {len(lines) - room} more"] if lines[room:] else []
        return [self._heading(now), *lines[:room], *more]

    def _heading(self, now: float) -> str:
        if self._turns:
            done, total, end = self._turns
            left = f", about {span(end - now)} left" if end and end > now else ""
            return f"Rolling: {done} of {total} nodes done{left}"
        return self._task + (
            f": {min(self._finished, self._expected)} of {self._expected}" if self._expected > 1 else ""
        )

    def _draw(self) -> None:
        if not self._task:
            return
        size = os.get_terminal_size(self._descriptor)
        lines = [
            re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line)[: (size.columns or 80) - 1]
            for line in self.lines(size.lines or 24)
        ]
        back = f"\x1b[{len(lines) - 1}A" if lines[1:] else ""
        # Not through sys.stdout, whose lock a fork could inherit while it is held.
        os.write(
            self._descriptor, (_NO_WRAP + "\x1b[K\n".join(lines) + f"\x1b[J{back}\r" + _WRAP).encode(errors="replace")
        )
        self._drawn = True
