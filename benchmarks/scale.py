"""Nested cross-validation of Parquet files, streamed and on Dask: python -m benchmarks.scale [MILLIONS]

It writes MILLIONS (default 50) of rows by 20 columns to a temporary folder, at 0.17 GB a million.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
from distributed import Client, LocalCluster

import foldwise as fw
from benchmarks.harness import command

REUSE_MEMORY = {"MALLOC_TRIM_THRESHOLD_": "134217728", "MALLOC_MMAP_THRESHOLD_": "33554432"}


def write(folder, millions):
    paths = [Path(folder) / f"{part:04}.parquet" for part in range(millions)]
    for part, path in enumerate(paths):
        x = np.random.default_rng(part).standard_normal((21, 1_000_000))
        x[-1] += np.linspace(-0.3, 0.3, 20) @ x[:-1]
        pl.DataFrame(x.T).rename({"column_20": "y"}).write_parquet(path, compression="uncompressed")
    return paths


@contextmanager
def cluster(workers):
    """A scheduler, and workers started as the manual says."""
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as scheduler, Client(scheduler) as client:
        options = ["--nworkers", str(workers), "--nthreads", "1", "--host", "127.0.0.1", "--no-dashboard"]
        words = [Path(sys.executable).with_name("dask"), "worker", scheduler.scheduler_address, *options]
        with subprocess.Popen(words, env=os.environ | REUSE_MEMORY, stderr=subprocess.DEVNULL) as process:
            try:
                client.wait_for_workers(workers)
                yield client
            finally:
                process.terminate()


def on_workers(paths, count):
    with cluster(count) as client:
        fw.fit(paths[:1], "y", model="ridge", scheduler=client)  # the workers import their libraries
        times = []
        for _ in range(3):
            start = time.perf_counter()
            rmse = fw.fit(paths, "y", model="ridge", scheduler=client).error.rmse
            times.append(time.perf_counter() - start)
        return min(times), rmse


def main(millions):
    with tempfile.TemporaryDirectory() as folder:
        paths = write(folder, millions)
        print("| Rows | Where | Seconds | Peak MB |\n|--:|---|--:|--:|")
        for some in (paths[: max(millions // 10, 1)], paths):
            found = command("fit", *some, "--target", "y", "--model", "ridge")
            print(f"| {len(some):,},000,000 | streamed | {found.seconds:.1f} | {found.megabytes:.0f} |", flush=True)
        for some in (paths[: max(millions * 2 // 5, 1)], paths):
            expected = fw.fit(some, "y", model="ridge").error.rmse
            for count in (1, 2):
                seconds, rmse = on_workers(some, count)
                assert abs(rmse / expected - 1) < 1e-10
                where = f"{count} single-threaded Dask worker{'s' * (count - 1)}"
                print(f"| {len(some):,},000,000 | {where} | {seconds:.2f} | |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 50)
