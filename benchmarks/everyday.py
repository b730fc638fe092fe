"""Other shapes and the other interfaces: weights, frames, tables, prediction, loading and other array libraries."""

import pickle
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import foldwise as fw
from benchmarks.harness import ALPHAS, Job, Peer, Timed, as_frame, command, curved, in_r, linear, process
from benchmarks.jobs import NUMPY, PENGUINS, bare_calls, himalaya_ridge, our_lad, our_targets, quantreg, sklearn

NUMBERS = [f"column_{j}" for j in range(8)]


def labelled(rows):
    """Eight numbers and two categories, for polars and for pandas."""

    def make():
        random, frame = np.random.default_rng(1), as_frame(curved(rows, 8))()[2]
        frame = frame.with_columns(kind=random.choice(list("abcdefghijkl"), rows), side=random.choice(list("lr"), rows))
        return frame, frame.to_pandas()

    return make


def pipeline(model):
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    labels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer((StandardScaler(), NUMBERS), (labels, ["kind", "side"])), model)


def validated(model, x, y):
    from sklearn.model_selection import cross_val_predict

    cross_val_predict(model, x, y, cv=10)
    model.fit(x, y)


def table_job(model, rows, peer, **options):
    def theirs(_, table):
        validated(pipeline(sklearn(peer, **options)), table, table["y"])

    return Job(
        f"`fw.fit`, {model}, {rows:,} rows with labels",
        labelled(rows),
        lambda frame, _: fw.fit(frame, "y", model=model).error.rmse,
        [Peer(f"`{peer}` pipeline, 10 folds and a fit", theirs, same=False)],
    )


def kernel_search(_, table):
    """Fewer widths and penalties than foldwise tries, and no nesting."""
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.model_selection import GridSearchCV

    grid = {"kernelridge__alpha": np.logspace(-3, 2, 6), "kernelridge__gamma": [0.01, 0.05, 0.2]}
    GridSearchCV(pipeline(KernelRidge(kernel="rbf")), grid, cv=5).fit(table, table["y"])


def wide_pipeline(x, y, _):
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    validated(make_pipeline(StandardScaler(), sklearn("RidgeCV", alphas=ALPHAS)), x, y)


def fitted(rows):
    def make():
        frame, table = labelled(rows)()
        return frame, table, fw.fit(frame, "y", model="ridge"), pipeline(sklearn("Ridge")).fit(table, table["y"])

    return make


def saved():
    (frame, _, ours, theirs), folder = fitted(300_000)(), tempfile.TemporaryDirectory()
    frame.write_csv((path := Path(folder.name)) / "rows.csv")
    ours.save(path / "model.fw")
    (path / "model.pickle").write_bytes(pickle.dumps(theirs))
    return path, folder


def predict_script(path, _):
    script = """import os, pickle, sys, pandas
os.chdir(sys.argv[1])
pandas.Series(pickle.load(open("model.pickle", "rb")).predict(pandas.read_csv("rows.csv"))).to_csv("out.csv")"""
    return process(sys.executable, "-c", script, path)


def against_sklearn(about, data, name, fit=lambda model, x, y: model.fit(x, y), **options):
    return Job(
        about,
        data,
        lambda x, y: fit(getattr(fw, name)(), x, y).coef_,
        [Peer("scikit-learn", lambda x, y: fit(sklearn(name, **options), x, y).coef_)],
        1e-6,
    )


def one_product_job(rows, columns):
    job = against_sklearn(f"One ridge fit, {rows:,} x {columns:,}", linear(rows, columns), "Ridge")
    return replace(job, peers=[bare_calls(np.linalg.cholesky), replace(job.peers[0], target=1)])


def in_pandas():
    import pandas as pd

    x, y = linear(1_500_000, 6)()
    return pd.DataFrame(x).add_prefix("x"), pd.Series(y)


def with_target(make):
    def data():
        x = make(random := np.random.default_rng(0))
        return x, x @ random.normal(size=x.shape[1]) + random.normal(size=x.shape[0])

    return data


def sparse_job(about, make):
    return against_sklearn(about, with_target(make), "Ridge", tol=1e-10)


def scattered(random):
    from scipy import sparse

    return sparse.random_array((50_000, 500), density=0.02, format="csr", rng=random)


def one_hot(random):
    from sklearn.preprocessing import OneHotEncoder

    return OneHotEncoder().fit_transform(random.zipf(1.2, (300_000, 5)) % [3, 12, 40, 150, 400])


def word_counts(random):
    from sklearn.feature_extraction import FeatureHasher

    return FeatureHasher(30_000, input_type="string").transform(random.zipf(1.1, (40_000, 30)).astype(str))


def dependent_counts(random):
    """Each text has 30 words, so the counts add up to a constant."""
    from sklearn.feature_extraction import FeatureHasher

    words = random.zipf(1.1, (40_000, 30)).astype(str)
    return FeatureHasher(1_500, input_type="string", alternate_sign=False).transform(words)


def with_many_labels():
    random, (x, y) = np.random.default_rng(1), linear(20_000, 5)()
    label = random.integers(400, size=len(y))
    return x, label, y + random.normal(size=400)[label]


def our_labelled_lad(x, label, y):
    return our_lad(np.hstack([x, label[:, None] == np.arange(1, 400)]), y)


def sparse_quantreg(x, label, y):
    import pandas as pd

    script = "library(quantreg); d$k <- factor(d$k); t <- system.time(f <- rq(y ~ ., data=d, method='sfn'))[3]"
    (loss,), (seconds,) = in_r(pd.DataFrame(x).assign(k=label, y=y), script, "sum(abs(f$residuals))", "t")
    return Timed(loss, seconds)


def spectra(rows, columns):
    def make():
        x, y = linear(rows, columns)()
        return x.cumsum(axis=1).cumsum(axis=1), y

    return make


def wide_job(about, data):
    return Job(
        f"`fw.fit`, ridge, {about}",
        as_frame(data),
        lambda x, y, frame: fw.fit(frame, "y", model="ridge").error.rmse,
        [Peer("`RidgeCV` pipeline, 10 folds and a fit", wide_pipeline, 1, same=False)],
    )


def with_quotes():
    """The penguins with spaces and commas in a label, which leave the separator to be detected."""
    folder = tempfile.TemporaryDirectory()
    (path := Path(folder.name) / "birds.csv").write_text(PENGUINS.read_text().replace("Biscoe", '"Biscoe, the island"'))
    return path, folder


def statsmodels_errors(x, y):
    import statsmodels.api as sm

    return sm.OLS(y, sm.add_constant(x)).fit().bse[1:]


def their_process(x, y):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    GaussianProcessRegressor(kernels.RBF(5**0.5), alpha=1, optimizer=None).fit(x, y).predict(x, return_std=True)


def their_splines(x, _):
    from sklearn.preprocessing import SplineTransformer

    SplineTransformer(10, knots="quantile").fit_transform(x)


def with_ridges():
    x, y = linear(400_000, 40)()
    return x, fw.Ridge().fit(x, y), sklearn("Ridge").fit(x, y)


def their_kernel(x, y):
    from sklearn.kernel_ridge import KernelRidge

    return KernelRidge(kernel="rbf", gamma=0.1).fit(x, y).predict(x)


def tensors(device, *shape):
    def make():
        import torch

        if device == "cuda" and not torch.cuda.is_available():
            raise ImportError("there is no CUDA device")
        return [torch.asarray(values, device=device) for values in linear(*shape)()]

    return make


def himalaya_on(backend):
    def run(x, y):
        from himalaya.backend import set_backend

        return set_backend(backend).to_numpy(himalaya_ridge(x, y))

    return run


JOBS = {
    "weights": against_sklearn(
        "Ridge with weights, 700,000 x 30", linear(700_000, 30), "Ridge", lambda m, x, y: m.fit(x, y, 1 + y * y)
    ),
    "pandas": against_sklearn("Ridge on a pandas frame, 1,500,000 x 6", in_pandas, "Ridge"),
    "ridge-broad": one_product_job(20_000, 900),
    "ridge-wide": one_product_job(600, 4_000),
    "sparse": sparse_job("Sparse ridge, 50,000 x 500, 2% filled", scattered),
    "sparse-labels": sparse_job("Sparse ridge, 300,000 x 605, one-hot", one_hot),
    "sparse-words": sparse_job("Sparse ridge, 40,000 x 30,000 word counts", word_counts),
    "sparse-dependent": Job(
        "Sparse least squares, 40,000 x 1,500 dependent counts",
        with_target(dependent_counts),
        lambda x, y: fw.LinearRegression().fit(x, y).predict(x),
        [Peer("scikit-learn", lambda x, y: sklearn("LinearRegression", tol=1e-10).fit(x, y).predict(x))],
        1e-6,
    ),
    "small-errors": Job(
        "Least squares with standard errors, 200 x 10",
        linear(200, 10),
        lambda x, y: fw.LinearRegression().fit(x, y).std_errors_,
        [Peer("statsmodels", statsmodels_errors, 1)],
    ),
    "process": Job(
        "One kernel fit and its predictive variances, 2,000 x 20",
        curved(2_000, 20),
        lambda x, y: fw.KernelRidge(kernel="rbf", gamma=0.1).fit(x, y).predict(x, return_std=True),
        [Peer("`GaussianProcessRegressor`", their_process, same=False)],
    ),
    **{
        name: Job(
            f"`SplineBasis`, {rows:,} x 10",
            linear(rows, 10),
            lambda x, _: fw.SplineBasis().fit_transform(x).shape,
            [Peer("`SplineTransformer`", their_splines, target, same=False)],
        )
        for name, rows, target in (("splines-small", 200, 1), ("splines", 300_000, 2))
    },
    "lad-small": Job(
        "Least absolute deviations, 3,000 x 30", linear(3_000, 30), our_lad, [Peer("R quantreg pfn", quantreg)]
    ),
    "lad-labels": Job(
        "Least absolute deviations, 20,000 x 5 and 400 labels",
        with_many_labels,
        our_labelled_lad,
        [Peer("R quantreg sfn", sparse_quantreg)],
        1e-6,
    ),
    "kernel-single": Job(
        "One kernel fit and its predictions, 6,000 x 30",
        curved(6_000, 30),
        lambda x, y: fw.KernelRidge(kernel="rbf", gamma=0.1, fit_intercept=False).fit(x, y).predict(x),
        [Peer("scikit-learn", their_kernel)],
    ),
    "torch": Job(
        "5,000 targets on CPU tensors of torch",
        tensors("cpu", 3_000, 500, 5_000),
        our_targets,
        [Peer("himalaya, torch", himalaya_on("torch"), 3)],
    ),
    "gpu": Job(
        "50,000 targets on a GPU, 5 folds x 20, 5,000 x 2,000",
        tensors("cuda", 5_000, 2_000, 50_000),
        our_targets,
        [Peer("himalaya, CUDA", himalaya_on("torch_cuda"), 3)],
    ),
    "table-small": table_job("ols", 300, "LinearRegression"),
    "table-ols": table_job("ols", 300_000, "LinearRegression"),
    "table-ridge": table_job("ridge", 5_000, "RidgeCV", alphas=ALPHAS),
    "table-bayes": table_job("bayes", 40_000, "BayesianRidge"),
    "table-lad": table_job("lad", 2_000, "QuantileRegressor", alpha=0),
    "table-kernel": Job(
        "`fw.fit`, kernel, 5,000 rows with labels",
        labelled(5_000),
        lambda frame, _: fw.fit(frame, "y", model="kernel").error.rmse,
        [Peer("`KernelRidge`, 5 folds x 3 x 6", kernel_search, same=False)],
    ),
    "table-wide": wide_job("500 x 5,000", linear(500, 5_000)),
    "table-spectra": wide_job("400 x 4,000 smooth spectra", spectra(400, 4_000)),
    "table-spectra-wide": wide_job("120 x 12,000 smooth spectra", spectra(120, 12_000)),
    "start-quoted": Job(
        "`foldwise fit`, 344 penguins with commas in quotes",
        with_quotes,
        lambda path, _: command("fit", path, "--target", "body_mass_g"),
        [Peer("import numpy", lambda *_: process(*NUMPY), 1 / 18, same=False)],
    ),
    "predict": Job(
        "`Ridge.predict`, 400,000 x 40",
        with_ridges,
        lambda x, ours, _: ours.predict(x),
        [Peer("scikit-learn", lambda x, _, theirs: theirs.predict(x))],
    ),
    **{
        name: Job(
            f"`Fit.predict` with intervals and flags, {rows:,} rows",
            fitted(rows),
            lambda frame, table, ours, theirs: ours.predict(frame).height,
            [Peer("a pipeline, without them", lambda _, table, ours, theirs: len(theirs.predict(table)))],
        )
        for name, rows in (("predict-small", 100), ("predict-table", 300_000))
    },
    "predict-command": Job(
        "`foldwise predict`, 300,000 rows of CSV",
        saved,
        lambda path, _: command("predict", path / "model.fw", path / "rows.csv", "--out", path / "out.csv"),
        [Peer("a script with that pipeline", predict_script, same=False)],
    ),
    "load": Job("`fw.load`, a model of 300,000 rows", saved, lambda path, _: fw.load(path / "model.fw").rows),
    "report": Job(
        "`foldwise show --report` of that model",
        saved,
        lambda path, _: command("show", path / "model.fw", "--report", path / "report.html"),
    ),
}
