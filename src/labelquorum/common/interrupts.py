"""Ctrl-C, and the SIGTERM with which schedulers stop jobs."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

INSIST_EVERY = 0.5  # seconds


@contextmanager
def interruptible() -> Iterator[None]:
    """Make either signal raise KeyboardInterrupt, again and again until it gets out.

    Python drops an interrupt that lands in a finaliser, and a library's bare `except` may catch it.
    """

    def raise_again(*_: object) -> None:
        if not isinstance(sys.exception(), KeyboardInterrupt):  # or it is on its way out
            raise KeyboardInterrupt

    def stop(*_: object) -> None:
        undo.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, raise_again))
        undo.callback(signal.setitimer, signal.ITIMER_REAL, 0)
        signal.setitimer(signal.ITIMER_REAL, INSIST_EVERY, INSIST_EVERY)
        raise KeyboardInterrupt

    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    undo.callback(signal.signal, number, signal.signal(number, stop))
        yield
