"""Locks that a fork can't leave held by a thread that the child doesn't have."""

from __future__ import annotations

import os
import threading


def fork_safe_lock() -> threading.RLock:
    """It lasts as long as the process. A fork waits for it, and takes later locks first."""
    lock = threading.RLock()
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock
