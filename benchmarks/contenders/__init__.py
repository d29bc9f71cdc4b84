"""Programs that work for ever and report how far they are. Each imports its own framework and no other."""

import time

_reported_at = 0.0


def report(steps: int) -> None:
    """In the words of Caffe's log, so that one reader serves all."""
    global _reported_at
    if time.monotonic() - _reported_at > 0.1:
        print(f"Iteration {steps} (", flush=True)
        _reported_at = time.monotonic()
