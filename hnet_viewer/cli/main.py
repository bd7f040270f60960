"""Entry point: runs a command, and converts errors to a one-line message and an exit status."""

import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from hnet_viewer.cli.common.terminal import print_error
from hnet_viewer.errors import InputError
lazy from hnet_viewer.cli.parsing import parse_arguments
lazy from hnet_viewer.data.io.decoding import silence_libraries


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv` (default: `sys.argv[1:]`), and return the exit status.

    The status is 0 on success, 1 after an error and 130 after Ctrl+C. A usage error raises
    `SystemExit` with status 2.
    """
    # NumPy, SciPy and OpenCV would each start a busy-waiting BLAS thread pool, which is not used.
    for name in ("OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(name, "1")
    if sys.stdout is None or sys.stderr is None:  # Started without a console.
        null_stream = Path(os.devnull).open("w")  # noqa: SIM115
        sys.stdout, sys.stderr = sys.stdout or null_stream, sys.stderr or null_stream
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A legacy console cannot encode γ.
            stream.reconfigure(errors="backslashreplace")
    try:
        silence_libraries()  # The lazy imports load those libraries only now.
        arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
        return arguments.run(arguments) or 0
    except BrokenPipeError:
        pass  # The reader, such as `head`, has closed the pipe.
    except (InputError, OSError) as error:
        print_error(error)
    except MemoryError:
        print_error("out of memory. Use a smaller input")
    except KeyboardInterrupt:
        return 130
    return 1
