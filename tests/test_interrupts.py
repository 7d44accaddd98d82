import signal
import time

import pytest

from labelquorum.common.interrupts import INSIST_EVERY, interruptible


@pytest.fixture(params=[signal.SIGINT, signal.SIGTERM])
def number(request):
    usual = signal.signal(request.param, signal.SIG_DFL)  # a background job ignores Ctrl-C
    blocked = signal.pthread_sigmask(signal.SIG_UNBLOCK, [request.param, signal.SIGALRM])
    yield request.param
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    signal.signal(request.param, usual)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_that_lands_in_a_finaliser_still_stops_the_work(number):
    class Closing:
        def __del__(self):
            signal.raise_signal(number)

    def work():
        Closing()
        time.sleep(20)

    with pytest.raises(KeyboardInterrupt), interruptible():
        work()
    assert signal.getsignal(number) == signal.SIG_DFL
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


def test_cleaning_up_is_not_interrupted_again(number):
    cleaned = []

    def work():
        try:
            signal.raise_signal(number)
        finally:
            time.sleep(1.5 * INSIST_EVERY)
            cleaned.append(True)

    with pytest.raises(KeyboardInterrupt), interruptible():
        work()
    assert cleaned


def test_an_ignored_signal_stays_ignored(number):
    signal.signal(number, signal.SIG_IGN)
    with interruptible():
        assert signal.getsignal(number) == signal.SIG_IGN
