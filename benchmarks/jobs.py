"""The headline jobs. Each gives its data, foldwise's way and the peers' ways, which must return the same answer."""

import sys
from pathlib import Path

import numpy as np

import foldwise as fw
from benchmarks.harness import ALPHAS, Job, Peer, Timed, as_file, as_frame, command, curved, in_r, linear, process

PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"


def sklearn(name, **options):
    from sklearn import linear_model

    return getattr(linear_model, name)(**options)


def cvmatrix(x, y):
    """Its training cross-products, with the solve and the scoring written by hand."""
    from cvmatrix.cvmatrix import CVMatrix

    products, squared = CVMatrix(scale_X=False, scale_Y=False, copy=False), 0
    products.fit(x, y[:, None])
    for held in np.array_split(np.arange(len(y)), 10):
        (xx, xy), (mean, _, level, _) = products.training_XTX_XTY(held)
        values, vectors = np.linalg.eigh(xx)
        weights = vectors @ (vectors.T @ xy / (values[:, None] + ALPHAS))
        rows = slice(held[0], held[-1] + 1)
        squared += np.square(y[rows, None] - x[rows] @ weights - (level - mean @ weights)).sum(axis=0)
    return squared / len(y)


def statsmodels_ols(x, y):
    import statsmodels.api as sm

    fitted = sm.OLS(y, sm.add_constant(x)).fit()
    assert np.isfinite(fitted.bse).all()
    return fitted.params[1:]


def our_ols(x, y):
    fitted = fw.LinearRegression().fit(x, y)
    assert np.isfinite(fitted.std_errors_).all()
    return fitted.coef_


def glum(x, y):
    from glum import GeneralizedLinearRegressor

    return GeneralizedLinearRegressor(family="normal", alpha=0).fit(x, y).coef_


def fastridge_loo(x, y):
    from fastridge import RidgeLOOCV

    return RidgeLOOCV(alphas=ALPHAS, normalize=False).fit(x, y).coef_


def fastridge_em(x, y):
    from fastridge import RidgeEM

    return RidgeEM().fit(x, y).coef_


def himalaya_ridge(x, y):
    from himalaya.ridge import RidgeCV

    fitted = RidgeCV(ALPHAS[::2][:20], fit_intercept=True, cv=5, solver_params={"n_alphas_batch": 2}).fit(x, y)
    return -fitted.cv_scores_


def our_targets(x, y):
    return fw.RidgeCV(ALPHAS[::2][:20], cv=5, alpha_per_target=True).fit(x, y).cv_mse_.min(axis=0)


def himalaya_kernel(x, y, alphas, folds, **kernel):
    from himalaya.kernel_ridge import KernelRidgeCV

    fitted = KernelRidgeCV(alphas, cv=folds, fit_intercept=True, warn=False, **kernel).fit(x, y)
    return -fitted.cv_scores_[0]


GAMMAS, KERNEL_ALPHAS = (0.03, 0.1, 0.3), np.logspace(-3, 2, 20)


def nystroem_search(x, y):
    from sklearn.kernel_approximation import Nystroem
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline

    pipeline = make_pipeline(Nystroem(gamma=0.02, n_components=1000, random_state=0), sklearn("Ridge"))
    GridSearchCV(pipeline, {"ridge__alpha": KERNEL_ALPHAS[::5]}, cv=5, refit=False).fit(x, y)


def our_nystrom(x, y):
    return fw.KernelRidgeCV("rbf", [0.02], KERNEL_ALPHAS, 5, landmarks=1000).fit(x, y).cv_mse_


def our_lad(x, y):
    return fw.QuantileRegressor().fit(x, y).scale_ * len(y)


def statsmodels_lad(x, y):
    import statsmodels.api as sm

    return np.abs(sm.QuantReg(y, sm.add_constant(x)).fit().resid).sum()


def quantreg(x, y):
    import pandas as pd

    script = "library(quantreg); x <- as.matrix(d[, -1]); y <- d[, 1]; t <- system.time(f <- rq.fit.pfn(x, y))[3]"
    table = pd.DataFrame(np.column_stack([y, np.ones(len(y)), x]))
    (loss,), (seconds,) = in_r(table, script, "sum(abs(y - x %*% f$coefficients))", "t")
    return Timed(loss, seconds)


def catboost(x, y, _):
    from catboost import CatBoostRegressor
    from sklearn.model_selection import cross_val_predict

    model = CatBoostRegressor(verbose=False, allow_writing_files=False)
    cross_val_predict(model, x, y, cv=5)
    model.fit(x, y)


def our_ridge(x, y, *_):
    return fw.RidgeCV(ALPHAS, cv=10).fit(x, y).cv_mse_


def our_nested(x, y):
    return fw.RidgeCV(ALPHAS, cv=10, nested=True).fit(x, y).nested_mse_


def our_loo(x, y):
    return fw.RidgeCV(ALPHAS).fit(x, y).coef_


def coefficients(name, **options):
    return lambda x, y, *_: sklearn(name, **options).fit(x, y).coef_


def bare_calls(factorise):
    """The product and the factorisation that any solver must make. Such a job may take 1.25 times as long."""

    def run(x, _):
        factorise(x @ x.T if len(x) < x.shape[1] else x.T @ x)

    return Peer("its bare BLAS and LAPACK calls", run, 1 / 1.25, same=False)


def ridge_job(about, data, target=2):
    one = Peer("one scikit-learn Ridge.fit", coefficients("Ridge"), 1, same=False)
    return Job(f"Ridge, 10 folds x 50, {about}", data, our_ridge, [Peer("cvmatrix", cvmatrix, target), one], 1e-5)


TALL, WIDE = linear(200_000, 200), linear(1_000, 20_000)
NUMPY = (sys.executable, "-c", "import numpy")

JOBS = {
    "ridge": ridge_job("200,000 x 200", TALL, 3),
    "ridge-fortran": ridge_job("150,000 x 120, correlated, Fortran order", linear(150_000, 120, None, True, "F")),
    "ridge-float32": ridge_job("500,000 x 40, float32", linear(500_000, 40, dtype=np.float32)),
    "ridge-single": Job(
        "One ridge fit, 200,000 x 200",
        TALL,
        lambda x, y: fw.Ridge().fit(x, y).coef_,
        [Peer("scikit-learn", coefficients("Ridge"))],
    ),
    "nested": Job(
        "The first job, nested 10 x 9",
        TALL,
        our_nested,
        [Peer("the first job", our_ridge, 0.5, same=False)],
    ),
    "nested-fit": Job(
        "The same through `fw.fit`, with all its results",
        as_frame(TALL),
        lambda x, y, frame: fw.fit(frame, "y", model="ridge", alpha=ALPHAS).error.rmse,
        [Peer("the job above", lambda x, y, _: our_nested(x, y), 1 / 1.75, same=False)],
    ),
    "ols": Job(
        "Least squares with standard errors, 200,000 x 200",
        TALL,
        our_ols,
        [Peer("glum", glum, 2.5), Peer("statsmodels", statsmodels_ols, 20)],
    ),
    "loo": Job("Ridge, leave-one-out x 50, 200,000 x 200", TALL, our_loo, [Peer("fastridge", fastridge_loo, 20)], 1e-4),
    "bayes": Job(
        "Bayesian ridge, 200,000 x 200",
        TALL,
        lambda x, y: fw.BayesianRidge().fit(x, y).coef_,
        [Peer("scikit-learn", coefficients("BayesianRidge"), 12), Peer("fastridge", fastridge_em, 12)],
        1e-4,
    ),
    "targets": Job(
        "Ridge, 5,000 targets, 5 folds x 20, 3,000 x 500",
        linear(3_000, 500, 5_000),
        our_targets,
        [Peer("himalaya", himalaya_ridge, 8)],
    ),
    "wide": Job(
        "Ridge, 10 folds x 50, 1,000 x 20,000",
        WIDE,
        lambda x, y: our_ridge(x, y).min(),
        [Peer("himalaya", lambda x, y: himalaya_kernel(x, y, ALPHAS, 10), 8)],
    ),
    "wide-loo": Job(
        "Ridge, leave-one-out x 50, 1,000 x 20,000",
        WIDE,
        our_loo,
        [bare_calls(np.linalg.eigh), Peer("scikit-learn", coefficients("RidgeCV", alphas=ALPHAS), 1)],
    ),
    "kernel": Job(
        "Kernel ridge, 5 folds x 3 widths x 20, 3,000 x 8",
        curved(3_000, 8),
        lambda x, y: fw.KernelRidgeCV("rbf", GAMMAS, KERNEL_ALPHAS, 5).fit(x, y).cv_mse_.min(axis=1),
        [
            Peer(
                "himalaya",
                lambda x, y: [
                    himalaya_kernel(x, y, KERNEL_ALPHAS, 5, kernel="rbf", kernel_params={"gamma": gamma})
                    for gamma in GAMMAS
                ],
                6,
            )
        ],
    ),
    "nystrom": Job(
        "Nystrom, 1,000 landmarks, 5 folds x 20, 30,000 x 20",
        curved(30_000, 20),
        our_nystrom,
        [Peer("scikit-learn (4 penalties, scaled)", nystroem_search, 10, same=False, scale=5)],
    ),
    "nystrom-million": Job("The same on 1,000,000 x 20", curved(1_000_000, 20), our_nystrom),
    "lad": Job(
        "Least absolute deviations, 200,000 x 20",
        linear(200_000, 20),
        our_lad,
        [Peer("R quantreg pfn", quantreg, 5), Peer("statsmodels", statsmodels_lad, 35)],
    ),
    "small-ols": Job(
        "LinearRegression, 200 x 10",
        linear(200, 10),
        lambda x, y: fw.LinearRegression().fit(x, y).coef_,
        [Peer("scikit-learn", coefficients("LinearRegression"), 1)],
    ),
    "small-ridge": Job(
        "RidgeCV, 200 x 10", linear(200, 10), our_loo, [Peer("scikit-learn", coefficients("RidgeCV", alphas=ALPHAS))]
    ),
    "csv": Job(
        "`foldwise fit --model ridge`, 2,000,000 x 21 CSV",
        as_file(linear(2_000_000, 20)),
        lambda path, _: command("fit", path, "--target", "y", "--model", "ridge"),
        [
            Peer(
                "only reading it",
                lambda path, _: process(sys.executable, "-c", f"import polars; polars.read_csv({str(path)!r})"),
                1 / 4,
                same=False,
            )
        ],
    ),
    **{
        name: Job(
            f"The default search, {rows:,} x 10",
            as_frame(curved(rows, 10)),
            lambda x, y, frame: fw.fit(frame, "y").error.rmse,
            [Peer("CatBoost, 5 folds and a fit", catboost, 1, same=False)],
        )
        for name, rows in (("search", 1_000), ("search-large", 50_000))
    },
    "help": Job(
        "`foldwise --help`",
        tuple,
        lambda: command("--help"),
        [Peer("import numpy", lambda: process(*NUMPY), 1 / 3, False)],
    ),
    "start": Job(
        "`foldwise fit`, 344 penguins",
        tuple,
        lambda: command("fit", PENGUINS, "--target", "body_mass_g"),
        [Peer("import numpy", lambda: process(*NUMPY), 1 / 18, same=False)],
    ),
}
