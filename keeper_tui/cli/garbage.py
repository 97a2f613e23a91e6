"""Python's garbage collector in the commands that run for long. The program starts with it set to run seldom."""

import gc


def collect_promptly() -> None:
    """Go back to Python's own pace, so that garbage does not pile up in a service."""
    gc.set_threshold(700)


def calm_for_frames() -> None:
    """Collect at a pace whose pauses do not show as stalled frames.

    Call it once the imports are done. A frame makes thousands of objects.
    """
    gc.freeze()
    gc.set_threshold(3_000)
