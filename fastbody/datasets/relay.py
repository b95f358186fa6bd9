"""Makes calls in a fresh process, for a forked one, in which tensorstore would abort.

`multiprocessing` cannot do it: the workers of torch's DataLoader may have no children of that kind.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from fastbody.errors import FastbodyError

Result = TypeVar("Result")

_turns: dict[int, threading.Lock] = {}  # by process, since a fork copies both
_helpers: dict[int, Any] = {}


def call(function: Callable[..., Result], *arguments: Any) -> Result:
    with _turns.setdefault(os.getpid(), threading.Lock()):
        helper = _helpers.pop(os.getpid(), None) or subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        assert helper.stdin and helper.stdout
        pickle.dump((function, arguments), helper.stdin)
        helper.stdin.flush()
        answer = pickle.load(helper.stdout)
        _helpers[os.getpid()] = helper  # one whose call was cut short is not used again
    if isinstance(answer, FastbodyError):
        raise answer
    return answer


def _serve() -> None:
    """Until the caller ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(EOFError, BrokenPipeError):
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            try:
                answer = function(*arguments)
            except FastbodyError as error:
                answer = error
            pickle.dump(answer, sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
