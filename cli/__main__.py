"""The start and the end of the program `prmkb`, which would otherwise take most of a short command's time."""

import atexit
import gc
import os
import sys
from contextlib import suppress


def start() -> None:
    status = 1

    def leave() -> None:
        """End at once. Every file is closed by now, so there is no need to free each module and object."""
        with suppress(OSError, ValueError, AttributeError):
            sys.stdout.flush()
        os._exit(status)

    atexit.register(leave)  # it is the first to be registered, and so the last to run
    gc.disable()  # the imports make no garbage
    try:
        from prmkb.store.file.database import Runtime

        Runtime.start_ahead()
        from prmkb.cli.main import main

        gc.freeze()
        gc.enable()
        main(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    except SystemExit as end:
        status = int(end.code or 0)


if __name__ == "__main__":
    start()
