"""The real MLflow writer, forked from a process that has imported MLflow once for all the tests."""

import atexit
import gc
import os
import runpy
import signal
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path

from opelab.experiments.tracking.writer import Writer


class ForkedWriter(Writer):
    def __init__(self):
        self._process = Fork(server())


class Fork:
    """As much of a Popen as a Writer uses. There is one at a time."""

    def __init__(self, connection):
        (their_input, our_input), (our_output, their_output) = os.pipe(), os.pipe()
        connection.send((Path.cwd(), dict(os.environ)))
        for end in their_input, their_output:
            send_handle(connection, end, None)
            os.close(end)
        self._connection, self._pid, self.returncode = connection, connection.recv(), None
        self.stdin = os.fdopen(our_input, "w", buffering=1, encoding="utf-8")
        self.stdout = os.fdopen(our_output, encoding="utf-8")

    def wait(self):
        if self.returncode is None:
            self._connection.send("reap")  # not sooner, or `kill` could meet a reused id
            self.returncode = self._connection.recv()
        return self.returncode

    def kill(self):
        if self.returncode is None:
            os.kill(self._pid, signal.SIGKILL)

    def __exit__(self, *exception):
        self.wait()
        self.stdout.close()
        self.stdin.close()


@cache
def server():
    ours, theirs = Pipe()
    atexit.register((stack := ExitStack()).close)
    with theirs:
        command = [sys.executable, "-P", __file__, str(theirs.fileno())]
        process = stack.enter_context(subprocess.Popen(command, pass_fds=[theirs.fileno()]))
    stack.callback(process.kill)
    return stack.enter_context(ours)


def serve(connection):
    from opelab.experiments.tracking.imports import import_mlflow_lightly

    gc.disable()
    import_mlflow_lightly()
    from sqlalchemy.orm import configure_mappers

    import opelab.experiments.tracking.runs  # noqa: F401

    configure_mappers()
    del sys.modules[Writer.__module__]  # each fork runs it as a program
    while True:
        folder, environment = connection.recv()
        ends = [recv_handle(connection) for _ in range(2)]
        if not (pid := os.fork()):
            os.chdir(folder)
            os.environ.clear()
            os.environ.update(environment)
            sys.stdin, sys.stdout = os.fdopen(ends[0]), os.fdopen(ends[1], "w")
            runpy.run_module(Writer.__module__, run_name="__main__")
            sys.exit()
        for end in ends:
            os.close(end)
        connection.send(pid)
        connection.recv()
        connection.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
