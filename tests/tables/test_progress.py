"""The progress line appears on a terminal, for work that takes over a second, and is wiped."""

import os
import pty
import select
import subprocess
import sys
from contextlib import suppress

ROWS = b"score,label\n" + b"0.9,1\n0.2,0\n" * 10


def on_terminal(*options, patience):
    """What standard error shows of a report whose input stalls until progress appears."""
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "fairpost", "report", "-", *options]
    with subprocess.Popen(command, stdin=-1, stdout=-1, stderr=theirs) as process:
        os.close(theirs)
        # More than the reader takes at once, so that the run has begun when the pipe stalls.
        process.stdin.write(ROWS + ROWS.partition(b"\n")[2] * 100_000)
        process.stdin.flush()
        select.select([ours], [], [], patience)
        printed = process.communicate()[0]
    shown = b""
    with suppress(OSError):  # Linux ends a terminal's output with an error
        while more := os.read(ours, 1 << 16):
            shown += more
    os.close(ours)
    assert process.returncode == 0
    return shown.decode(), printed.decode()


def test_slow_work_shows_its_progress_and_wipes_it():
    shown, printed = on_terminal(patience=60)
    assert " s: " in shown
    assert shown.endswith("\r\x1b[K")
    assert "2,000,020 rows" in printed
    assert "\x1b" not in printed


def test_quiet_shows_none():
    assert on_terminal("--quiet", patience=2) == ("", "")
