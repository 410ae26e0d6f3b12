"""Run a command on a pseudo-terminal, and see its screen as a person would."""

import os
import pty
import subprocess
import termios

import pyte

COLUMNS, ROWS = 200, 50


def watch(command, cwd, env):
    """Its exit status, every line that was ever beneath the cursor, and the lines that stay."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (ROWS, COLUMNS))
    screen = pyte.HistoryScreen(COLUMNS, ROWS, history=5000)
    stream, live = pyte.ByteStream(screen), set()
    streams = {"stdin": subprocess.DEVNULL, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(command, cwd=cwd, env={**env, "TERM": "xterm"}, **streams) as process:
        os.close(theirs)
        try:
            while data := os.read(ours, 1 << 16):
                stream.feed(data)
                live.update(line.rstrip() for line in screen.display[screen.cursor.y :])
        except OSError:
            pass  # That is how Linux ends a terminal's input.
    os.close(ours)
    gone = ["".join(line[column].data for column in range(COLUMNS)) for line in screen.history.top]
    return process.returncode, live - {""}, "\n".join(line.rstrip() for line in [*gone, *screen.display]).strip()
