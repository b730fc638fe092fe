"""Time named jobs beside their peers: python -m benchmarks.speed [JOB ...]

Each contender runs in a process of its own, one after another, with its memory capped. Its time is the best of
as many runs as fit in three seconds, after one that warms it up; one that takes longer runs once. Memory is the
peak beyond what the process held with the input and the libraries loaded. It needs Linux.
"""

import multiprocessing
import os
import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

from benchmarks import additive, banded, everyday, jobs, panels
from benchmarks.harness import Timed

JOBS = jobs.JOBS | everyday.JOBS | panels.JOBS | additive.JOBS | banded.JOBS
CORES = os.sched_getaffinity(0)
MEMORY_CAP = 18 * 2**30
LIBRARIES = "foldwise.estimators.kernel foldwise.api.fitting sklearn.linear_model statsmodels.api glum catboost"


def megabytes(field):
    return next(int(line.split()[1]) for line in Path("/proc/self/status").open() if line.startswith(field)) / 1024


def kernels():
    return ", ".join({str(one.get("architecture")) for one in threadpool_info() if one["user_api"] == "blas"})


def measure(name, place):
    if name != "gpu":  # CUDA reserves far more addresses than it uses
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    warnings.simplefilter("ignore")
    for library in LIBRARIES.split():
        with suppress(ImportError):
            import_module(library)
    job = JOBS[name]
    run, data = job.peers[place].run if place >= 0 else job.ours, job.data()
    Path("/proc/self/clear_refs").write_text("5")
    before, times, begun = megabytes("VmRSS"), [], time.perf_counter()
    while len(times) < 1 + (bool(times) and times[0] < 6) or time.perf_counter() - begun < 3 + times[0] < 9:
        start = time.perf_counter()
        found = run(*data)
        found = found if isinstance(found, Timed) else Timed(found)
        times.append(found.seconds or time.perf_counter() - start)
    return Timed(found.answer, float(min(times)), found.megabytes or megabytes("VmHWM") - before)


def isolated(name, place):
    os.sched_setaffinity(0, sorted(CORES)[: JOBS[name].cores])
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, name, place).result()


def main(names):
    if unknown := set(names) - set(JOBS):
        sys.exit(f"No job {unknown.pop()!r}. Choose from: {' '.join(JOBS)}")
    # These force older kernels on OpenBLAS, which would hide the overhead around it.
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        print(f"BLAS kernels: {pool.submit(kernels).result()}\n")
    print("| Job | Seconds | MB | Peer | Its seconds | Its MB | Speed-up | Target | Memory ratio |")
    print("|---|--:|--:|---|--:|--:|--:|--:|--:|")
    disagreements = []
    for name in names or JOBS:
        job = JOBS[name]
        try:
            ours = isolated(name, -1)
        except ImportError as error:
            print(f"| {job.about} | did not run: {error} | | | | | | | |", flush=True)
            continue
        start = f"| {job.about} | {ours.seconds:.3g} | {ours.megabytes:.0f} |"
        for place, peer in enumerate(job.peers):
            try:
                theirs = isolated(name, place)
            except (ImportError, MemoryError) as error:
                print(f"{start} {peer.name} did not run: {error!r} | | | | | |")
                continue
            if peer.same:
                gap = np.abs(np.subtract(ours.answer, np.squeeze(theirs.answer))).max() / np.abs(ours.answer).max()
                if not gap <= job.tolerance:
                    disagreements.append(f"{name}: {peer.name} differs by {gap:.1e}")
            ratio = theirs.seconds * peer.scale / ours.seconds
            target = f"{peer.target:.3g}" + " **missed**" * (ratio < peer.target)
            memory = f"{ours.megabytes / theirs.megabytes:.2f}" if theirs.megabytes > 20 else ""
            cells = f"{theirs.seconds * peer.scale:.3g} | {theirs.megabytes:.0f} | {ratio:.3g} | {target} | {memory}"
            print(f"{start} {peer.name} | {cells} |", flush=True)
            start = "| | | |"
        if not job.peers:
            print(f"{start} | | | | | |", flush=True)
    sys.exit("\n".join(disagreements) or 0)


if __name__ == "__main__":
    main(sys.argv[1:])
