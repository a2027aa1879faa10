"""Wait for a condition in the real world, with a deadline that only guards against hangs."""

import time

DEADLINE = 60


def wait_until(condition, what, *, within=DEADLINE):
    """Poll until `condition()` is true, and return its value.

    `what` names the thing awaited. If it is callable, it is called at the failure, so it can
    show the last state.
    """
    give_up, pause = time.monotonic() + within, 0.005
    while not (value := condition()):
        if time.monotonic() > give_up:
            raise AssertionError(f"waited {within} s for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value
