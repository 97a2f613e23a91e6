"""Python's garbage collector, set so that its pauses do not show as stalled frames."""

import gc


def calm_for_frames() -> None:
    """Make the garbage collector run less often.

    Call it once the imports are done. A frame makes thousands of objects, and the default is for 700.
    """
    gc.freeze()
    gc.set_threshold(3_000)
