"""An arm's process: it calls the functions of the module named on the command line, on request."""

import importlib
import os
import pickle
import sys
import time


def main() -> None:
    # Libraries print, also from C++, so answers get the real output to themselves.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    module, made = importlib.import_module(sys.argv[1]), None
    while sys.stdin.buffer.peek(1):
        name, arguments = pickle.load(sys.stdin.buffer)
        # A class's instance stays here, and takes the calls that follow.
        function = getattr(made if hasattr(made, name) else module, name)
        start = time.process_time()
        value = function(*arguments)
        seconds = time.process_time() - start
        if isinstance(function, type):
            made, value = value, None
        pickle.dump((value, seconds), answers)
        answers.flush()


if __name__ == "__main__":
    main()
