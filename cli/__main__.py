"""The start of the program `prmkb`."""

import gc
import sys


def start() -> None:
    # Searching the imported modules for garbage, now and again at exit, would slow a short command.
    gc.disable()
    try:
        from prmkb.cli.main import main
    except KeyboardInterrupt:
        sys.exit(130)
    gc.freeze()
    gc.enable()
    main(sys.argv[1:])


if __name__ == "__main__":
    start()
