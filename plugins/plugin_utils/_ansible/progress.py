"""The body of the callback accel.fleet.progress."""

from __future__ import annotations

import copy
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.plugins.callback.default import CallbackModule as Default

from . import events
from .board import Board

_COLLECTION = Path(__file__).resolve().parents[3]
_COLOURS = {"verified": constants.COLOR_OK, "pending": constants.COLOR_CHANGED, "failed": constants.COLOR_ERROR}
_MOST_ALIKE = 5
# What the default callback says of these adds nothing in a play of ours.
_SILENCED = (
    "v2_playbook_on_no_hosts_matched",
    "v2_playbook_on_no_hosts_remaining",
    "v2_playbook_on_include",
    "v2_runner_item_on_ok",
    "v2_runner_item_on_failed",
    "v2_runner_item_on_skipped",
)


def _in_our_plays(method: Callable[..., None]) -> Callable[..., None]:
    """Leave anyone else's plays to the default callback."""

    def either(self: Progress, *arguments: Any, **options: Any) -> None:
        (method if self.is_ours else getattr(Default, method.__name__))(self, *arguments, **options)

    return either


class Progress(Default):
    def __init__(self) -> None:
        super().__init__()
        self.is_ours = False
        self._others_ran = self._has_spoken = False
        self._heading, self._headed = "", True
        self._task_name, self._hosts = "", 0
        # The hosts that have failed, by the cause.
        self._causes: dict[str, list[str]] = {}
        self._board: Board | None = None
        self._write = self._display.display

    def v2_playbook_on_start(self, playbook: Any) -> None:
        if self._display.verbosity:
            super().v2_playbook_on_start(playbook)
        elif not events.is_heard():
            self._take_the_display()

    def v2_playbook_on_play_start(self, play: Any) -> None:
        folder = Path(play.get_path().rpartition(":")[0]).resolve()
        self.is_ours = not self._display.verbosity and (_COLLECTION / "playbooks") in folder.parents
        self._others_ran |= not self.is_ours
        self._play = play
        if self._board:
            self._board.close()
        if not self.is_ours:
            self._headed = True
            super().v2_playbook_on_play_start(play)
        elif play.get_name() != self._heading:
            self._heading, self._headed = play.get_name(), False
        if self.is_ours and self._board:
            inventory = play.get_variable_manager()._inventory
            self._hosts = len(inventory.get_hosts(play.hosts))

    @_in_our_plays
    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool) -> None:
        self._task_name = task.name
        if self._board:
            self._board.begin_task(task.name, 1 if task.run_once else self._hosts)

    @_in_our_plays
    def v2_runner_on_start(self, host: Any, task: Any) -> None:
        if self._board:
            self._board.working(host.get_name())

    @_in_our_plays
    def v2_runner_on_ok(self, result: Any) -> None:
        host, answer = self._end(result)
        if answer.get("state") == "failed" and answer.get("reason"):
            self._failed(host, answer["reason"])
        elif answer.get("changed") and not (result._task.check_mode or answer.get("turn")):
            self._say(f"  {host}: changed: {self._task_name}", constants.COLOR_CHANGED)

    @_in_our_plays
    def v2_runner_on_skipped(self, result: Any) -> None:
        self._end(result)

    @_in_our_plays
    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        host, answer = self._end(result)
        if not ignore_errors and not answer.get("in_table"):
            self._failed(host, _cause(answer))

    @_in_our_plays
    def v2_runner_on_unreachable(self, result: Any) -> None:
        host, answer = self._end(result)
        self._failed(host, f"Unreachable: {_cause(answer)}")

    def v2_on_file_diff(self, result: Any) -> None:
        answer = result._result
        if not self.is_ours:
            super().v2_on_file_diff(result)
        elif answer.get("changed") and (text := self._get_diff(answer.get("diff") or [])):
            self._say(f"  {result._host.get_name()}:\n{text}")

    def v2_playbook_on_stats(self, stats: Any) -> None:
        """The recap of our own plays has only the hosts that changed or failed."""
        if self._board:
            self._board.close()
        self._headed = True
        if not self._others_ran:
            stats = copy.copy(stats)
            notable = {*stats.changed, *stats.failures, *stats.dark}
            stats.processed = {host: count for host, count in stats.processed.items() if host in notable}
        if stats.processed:
            super().v2_playbook_on_stats(stats)
        elif not self._has_spoken:
            self._write("Nothing changed.", color=constants.COLOR_OK)

    def _take_the_display(self) -> None:
        """Have all output pass through here: to take the tasks' events out, and to keep the board beneath it."""
        main = os.getpid()

        def display(msg: Any, *arguments: Any, **options: Any) -> None:
            if os.getpid() != main:
                self._write(msg, *arguments, **options)
            elif event := events.unpacked(msg):
                self._hear(event)
            else:
                self._say(msg, *arguments, **options)

        self._display.display = display
        events.listen(self)
        if sys.stdout.isatty() and os.environ.get("TERM", "dumb") != "dumb":
            self._board = Board(sys.stdout.fileno())
            self._board.keep_drawing()

    def _say(self, text: str, *arguments: Any, **options: Any) -> None:
        """Write lines that stay. A play gets its heading with its first."""
        self._has_spoken |= not options.get("stderr")
        with self._board.erased() if self._board else nullcontext():
            if not self._headed:
                self._headed = True
                if not str(text).startswith("\n"):
                    self._write(f"\n{self._heading}", color=constants.COLOR_HIGHLIGHT)
            self._write(text, *arguments, **options)
            if self._board:
                sys.stdout.flush()

    def _hear(self, event: Mapping[str, Any]) -> None:
        host, turn, board = event["host"], event.get("turn"), self._board if self.is_ours else None
        text = turn["text"] if turn else event["progress"]
        if board and turn:
            board.count_turns(turn["done"], turn["total"], turn["left"])
        if turn and turn["ended"]:
            if turn["state"] == "failed":
                self._failed(host, turn["reason"])
            why = f". {turn['reason']}" if turn["state"] == "pending" else ""
            self._say(f"  {host}: {text}{why}", _COLOURS[turn["state"]])
        elif board:
            board.working(host, text)
            self._write(f"  {host}: {text}", log_only=True)
        else:
            self._say(f"  {host}: {text}")

    def _end(self, result: Any) -> tuple[str, Mapping[str, Any]]:
        host = result._host.get_name()
        if self._board:
            self._board.finished(host)
        self._handle_warnings(result._result)
        return host, result._result

    def _failed(self, host: str, cause: str) -> None:
        """Say the cause at once, and only once however many hosts share it."""
        alike = self._causes.setdefault(cause, [])
        if host in alike:
            return
        alike.append(host)
        if len(alike) == 1:
            self._say(f"  {host} failed: " + cause.replace("\n", "\n    "), constants.COLOR_ERROR)
        elif len(alike) <= _MOST_ALIKE:
            more = ". More like it are not listed" if len(alike) == _MOST_ALIKE else ""
            self._say(f"  {host} failed, as {alike[0]} did{more}", constants.COLOR_ERROR)


def _cause(answer: Mapping[str, Any]) -> str:
    """A loop's own message only says that an item has failed."""
    items = [each for each in answer.get("results", ()) if each.get("failed")]
    said = [each.get("msg") or each.get("censored") or "Run again with -v to see why." for each in items or [answer]]
    return "\n".join(dict.fromkeys(str(each).strip() for each in said))


def _silenced(name: str) -> Callable[..., None]:
    def nothing(self: Progress, *arguments: Any) -> None:
        return None

    nothing.__name__ = name
    return _in_our_plays(nothing)


for _name in _SILENCED:
    setattr(Progress, _name, _silenced(_name))
