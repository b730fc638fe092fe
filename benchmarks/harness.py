"""What a speed job is, and the data and processes that jobs share."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

ALPHAS = np.logspace(-2, 5, 50)


@dataclass(frozen=True)
class Peer:
    name: str
    run: Callable
    target: float = 2  # how many times as fast foldwise should be
    same: bool = True  # whether it answers the same question
    scale: float = 1  # it does this fraction of the job, inverted, and its time is multiplied up


@dataclass(frozen=True)
class Job:
    about: str
    data: Callable
    ours: Callable
    peers: list[Peer] = field(default_factory=list)
    tolerance: float = 1e-7
    cores: int | None = None  # None is all


@dataclass(frozen=True)
class Timed:
    """An answer from another process, which reports its own time or memory."""

    answer: object = None
    seconds: float | None = None
    megabytes: float | None = None


def linear(rows, columns, targets=None, correlated=False, order="C", dtype=float):
    def make():
        random = np.random.default_rng(0)
        x = random.standard_normal((rows, columns))
        if correlated:
            x = (x + 2 * random.standard_normal((rows, 1))) * np.logspace(0, 2, columns) + 50
        shape = () if targets is None else (targets,)
        signal = x @ (random.standard_normal((columns, *shape)).T / x.std(axis=0)).T / np.sqrt(columns)
        return np.asarray(x, order=order, dtype=dtype), signal + random.standard_normal((rows, *shape))

    return make


def curved(rows, columns):
    def make():
        x, y = linear(rows, columns)()
        return x, np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + 0.3 * y

    return make


def as_frame(make):
    def frame():
        import polars as pl

        x, y = make()
        return x, y, pl.DataFrame(x).with_columns(y=y).rechunk()

    return frame


def as_file(make):
    def file():
        folder = tempfile.TemporaryDirectory()
        as_frame(make)()[2].write_csv(path := Path(folder.name) / "table.csv", float_precision=6)
        return path, folder

    return file


def in_r(table, script, *answers):
    """Run R on a pandas table, which it calls `d`, and give the numbers of each answer.

    Packages may be in different installations, so each one on the path is tried.
    """
    import polars as pl

    printing = "".join(f"; cat(format(c({answer}), digits=17), '\\n')" for answer in answers)
    # R reads a large file several times faster when it is told which columns are numbers.
    kinds = ", ".join({"f": "'numeric'", "i": "'integer'"}.get(dtype.kind, "NA") for dtype in table.dtypes)
    with tempfile.NamedTemporaryFile() as file:
        pl.from_pandas(table.rename(columns=str)).write_csv(file.name, null_value="NA")
        for program in filter(None, (shutil.which("Rscript", path=folder) for folder in os.get_exec_path())):
            code = f"d <- read.csv('{file.name}', colClasses=c({kinds})); {script}{printing}"
            done = subprocess.run([program, "-e", code], capture_output=True)
            if not done.returncode:
                return [np.array(line.split(), float) for line in done.stdout.splitlines()[-len(answers) :]]
    raise ImportError(f"R, for: {script}")


def workers():
    """A pool with a process for each core, and one thread in each."""
    os.environ |= {"OPENBLAS_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}
    return multiprocessing.get_context("spawn").Pool()


def process(*words):
    """Run a program from a small parent, since a child's peak memory starts from its parent's."""
    watcher = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"""
    return Timed(None, *map(float, subprocess.check_output([sys.executable, "-c", watcher, *words]).split()))


def command(*words):
    return process(Path(sys.executable).with_name("foldwise"), *words)
