"""Run a command and print its exit status, wall seconds and peak bytes.

On Linux a child's peak memory starts at that of its parent. This process is small, so what it
reports belongs to the command alone.
"""

import os
import resource
import sys
import time


def peak_bytes(usage: resource.struct_rusage) -> int:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main(command: list[str]) -> None:
    discard_stdout = (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)
    start = time.perf_counter()
    child = os.posix_spawn(command[0], command, os.environ, file_actions=[discard_stdout])
    _, status, usage = os.wait4(child, 0)
    print(os.waitstatus_to_exitcode(status), time.perf_counter() - start, peak_bytes(usage))


if __name__ == "__main__":
    main(sys.argv[1:])
