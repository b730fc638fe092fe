"""The options of a fit, checked before any work is done."""

import csv
import io
import re
import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, get_args

from foldwise.errors import FoldwiseError, listing, suggestion
from foldwise.search.families.registry import MODELS, model_named
from foldwise.solvers.inference import StdErrors
from foldwise.solvers.kernels import KERNELS
from foldwise.solvers.scores import Loss
from foldwise.tables.reading.options import Reading, name_list
from foldwise.tables.table import name_key
from foldwise.terms.formulas.parsing import Written, uses
from foldwise.terms.recipes import MOST_DEGREE

if TYPE_CHECKING:
    from foldwise.results import Member
    from foldwise.search.families.family import ModelChoice
    from foldwise.terms.formulas.formula import Formula
    from foldwise.validation.plans import Plan

MOST_REPEATS = 100
UNFLAGGED = ("resolved", "members", "searched_rmse", "found_time", "plan")
STUDIES = ("learning_curve", "drop_costs")
CHOICES: dict[str, Collection[str]] = {
    "model": MODELS,
    "kernel": KERNELS,
    "loss": ("squared", "absolute"),
    "select": ("best", "simplest"),
    "std_errors": (*get_args(StdErrors), "cr2"),
    "effort": ("quick", "normal", "deep"),
}
COLUMN_OPTIONS = ("target", "group", "time", "series", "weights", "folds")
# These are refused unless the model takes them.
MODEL_OPTIONS = ("alpha", "noise_var", "prior_var", "quantile", "kernel", "std_errors", "cluster", "effort", "degree")


@dataclass(frozen=True)
class Options:
    """None leaves a choice to foldwise. Each field is the flag of the same name."""

    target: str | None = None
    formula: str | None = None
    features: tuple[str, ...] | None = None
    drop: tuple[str, ...] = ()
    model: str = "auto"
    degree: tuple[int, ...] | None = None
    intercept: bool = True
    standardize: bool = True
    cv: Any = None
    folds: str | None = None
    repeats: int = 1
    group: str | None = None
    time: str | None = None
    gap: int = 0
    series: str | None = None
    horizon: int | None = None
    weights: str | None = None
    cluster: tuple[str, ...] | None = None
    test: Any = None
    alpha: tuple[float, ...] | None = None
    noise_var: float | None = None
    prior_var: float | None = None
    quantile: float | None = None
    kernel: str | None = None
    loss: str | None = None
    select: str | None = None
    std_errors: str | None = None
    effort: str | None = None
    like: Any = None
    learning_curve: bool = False
    drop_costs: bool = False
    seed: int = 0
    resolved: "Formula | None" = None  # no flag: what the formula means, once the table is open
    members: "tuple[Member, ...]" = ()  # no flag: the model that `like` names
    searched_rmse: float | None = None  # no flag: the error of the search that chose that model
    found_time: tuple[str, ...] | None = None  # no flag: what that model's folds ran forward in, unasked
    plan: "Plan | None" = None  # no flag: that of the user's own folds

    @classmethod
    def of(cls, **given: Any) -> Options:
        """Parse and check the options as a user gives them."""
        # A frame's columns may be named by numbers, which become text when it is read.
        given |= {name: str(given[name]) for name in COLUMN_OPTIONS if isinstance(given.get(name), Integral)}
        if isinstance(given.get("time"), list | tuple):
            given["time"] = _joined(tuple(given["time"])) or None
        if given.get("model") is None:
            given["model"] = _model_of(given.get("formula"))
        raw = cls(**{name: value for name, value in given.items() if value is not None})
        raw._check()
        options = replace(
            raw,
            features=None if raw.features is None else name_list(raw.features),
            drop=name_list(raw.drop),
            cluster=None if raw.cluster is None else tuple(dict.fromkeys(name_list(raw.cluster))) or None,
            degree=None if raw.degree is None else _degrees(raw.degree),
            alpha=None if raw.alpha is None else _alphas(raw.alpha),
            cv=raw.cv if raw.cv is None or raw.has_splitter else _scheme(raw.cv),
            test=_test(raw.test),
            intercept=bool(raw.intercept),
            standardize=bool(raw.standardize),
        )
        if options.repeats > 1 and (options.time or options.cv == "loo"):
            raise FoldwiseError("--repeats reshuffles folds, which --time and --cv loo do not shuffle. Leave it out.")
        if options.horizon and isinstance(options.cv, float):
            raise FoldwiseError("--horizon sets how much each fold holds out, so --cv must be a number of folds.")
        if len(options.cluster or ()) > 2:
            raise FoldwiseError(f"--cluster takes one column or two, not {listing(options.cluster or ())}.")
        if options.cv == "none" and (options.repeats > 1 or options.horizon):
            raise FoldwiseError("--repeats and --horizon describe folds, and --cv none has none. Leave one out.")
        if options.cv == "none" and (asked := [name for name in STUDIES if getattr(options, name)]):
            raise FoldwiseError(
                f"{flag(asked[0])} is measured on held-out rows, and --cv none has none. Leave one out."
            )
        if options.cv == "none" and options.test is None and (options.gap or options.series):
            raise FoldwiseError("--gap and --series describe held-out rows, and --cv none has none. Leave one out.")
        if options.folds and options.cv is not None:
            raise FoldwiseError("--folds gives the folds, so --cv does not apply. Leave one out.")
        if (options.folds or options.has_splitter) and (options.time or options.repeats > 1):
            raise FoldwiseError("Your own folds are used as they are, so --time and --repeats do not apply to them.")
        return options

    @classmethod
    def flags(cls) -> list[str]:
        return [field.name for field in fields(cls) if field.name not in UNFLAGGED]

    @property
    def choice(self) -> "ModelChoice":
        """The model that `model` names."""
        return model_named(self.model, self.formula is not None)

    @property
    def time_names(self) -> tuple[str, ...]:
        """The names that `time` may stand for: itself, or those of the list that it is."""
        return (self.time, *name_list(self.time)) if self.time else ()

    @property
    def has_splitter(self) -> bool:
        """Whether `cv` is a splitter, or the pairs of training and held-out rows that one gave."""
        return not isinstance(self.cv, str) and (hasattr(self.cv, "split") or isinstance(self.cv, Iterable))

    @property
    def drops_identifiers(self) -> bool:
        return self.choice.automatic and self.features is None

    @property
    def selecting_loss(self) -> Loss:
        absolute = (self.loss or self.choice.loss) == "absolute"
        return Loss((self.quantile or 0.5) if absolute else None)

    def _check(self) -> None:
        self._check_formula()
        for name in COLUMN_OPTIONS:
            if not isinstance(value := getattr(self, name), str | None):
                raise FoldwiseError(f"{flag(name)} is the name of one column, not a {type(value).__name__}.")
        for name in ("intercept", "standardize", *STUDIES):
            if (value := getattr(self, name)) not in (True, False):
                raise FoldwiseError(f"{name} is True or False, not {value!r}.")
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in tuple(choices) and (value is not None or name == "model"):
                raise FoldwiseError(f"{flag(name)} cannot be {value!r}. {suggestion(str(value), choices)}")
        for name in MODEL_OPTIONS:
            if getattr(self, name) is not None and name not in self.choice.takes:
                other = next((one for one in MODELS if one != "auto" and name in model_named(one).takes), "auto")
                settled = self.like is not None or _model_of(self.formula) == "additive"
                remedy = "Leave it out" + f", or use --model {other}" * (not settled)
                raise FoldwiseError(f"{flag(name)} does not apply to --model {self.model}. {remedy}.")
        for name, least, most in (("seed", 0, 2**63), ("gap", 0, 2**63), ("repeats", 1, MOST_REPEATS)):
            if not isinstance(value := getattr(self, name), Integral) or not least <= int(value) <= most:
                limits = f"from {least}" + (f" to {most}" if most < 2**63 else " up")
                raise FoldwiseError(f"{flag(name)} is a whole number {limits}, not {value!r}.")
        if self.quantile is not None and not (isinstance(self.quantile, Real) and 0 < self.quantile < 1):
            raise FoldwiseError(f"--quantile lies between 0 and 1, as in 0.9, but it is {self.quantile!r}.")
        if self.gap and self.time is None:
            raise FoldwiseError("--gap counts time steps, so it needs --time and the column that holds them.")
        if self.horizon is not None and not (isinstance(self.horizon, Integral) and self.horizon > 0):
            raise FoldwiseError(f"--horizon is a whole number of time steps from 1 up, not {self.horizon!r}.")
        for name in ("series", "horizon"):
            if getattr(self, name) is not None and self.time is None:
                raise FoldwiseError(f"{flag(name)} describes a forecast, so it needs --time and its column.")
        for name in ("group", "series"):
            if (column := getattr(self, name)) and name_key(column) in map(name_key, self.time_names):
                raise FoldwiseError(f"{column!r} cannot be both the time and the {name}. Leave one of them out.")
        if self.std_errors in ("cluster", "cr2") and not (self.group or self.cluster):
            raise FoldwiseError(
                f"--std-errors {self.std_errors} needs --cluster and the column that names the clusters."
            )
        if self.cluster and self.std_errors not in (None, "cluster", "cr2"):
            raise FoldwiseError(f"--std-errors {self.std_errors} has no clusters. Leave it or --cluster out.")

    def _check_formula(self) -> None:
        if self.formula is None:
            if self.target is None:
                raise FoldwiseError("Say what to predict, with --target or --formula.")
        elif not isinstance(self.formula, str):
            raise FoldwiseError(f"--formula is text such as 'y ~ a + b', not a {type(self.formula).__name__}.")
        elif given := [name for name in ("features", "degree", "effort") if getattr(self, name) is not None]:
            if self.like is None:  # a saved recipe lists the columns that a dot stood for
                raise FoldwiseError(f"A formula sets the terms, so {flag(given[0])} does not apply. Leave it out.")
        elif not self.intercept:
            raise FoldwiseError("To fit a formula with no intercept, write 0 + at the start of its right side.")

    def command(self, sources: Sequence[str], reading: Reading) -> str:
        """The command line that repeats the run."""
        words = ["foldwise", "fit", *sources]
        for record in (self, reading):
            for field in (field for field in fields(record) if field.name not in UNFLAGGED):
                value = getattr(record, field.name)
                if field.name == "intercept" and self.formula:
                    continue  # the formula says it
                if field.name == "test" and not isinstance(value, float | str | None):
                    value = "TEST_FILE"
                if field.name == "like" and value is not None:
                    value = str(value) if isinstance(value, str) or hasattr(value, "__fspath__") else "MODEL"
                if field.name == "cv" and self.has_splitter:
                    words += ["--folds", "FOLD_COLUMN"]
                    continue
                if isinstance(value, bool) and value != field.default:
                    words.append(flag(field.name if value else f"no_{field.name}"))
                elif value != field.default or field.name == "seed" or (field.name == "model" and self.formula):
                    words += [
                        flag(field.name),
                        _joined(value) if isinstance(value, tuple) else str(value),
                    ]
        return shlex.join(words)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _model_of(formula: object) -> str:
    if not isinstance(formula, str):
        return "auto"
    return "additive" if uses(Written(formula).formula(), "s", "re") else "ols"


def _joined(values: tuple[object, ...]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(values)
    return line.getvalue()


def _degrees(value: Any) -> tuple[int, ...]:
    problem = FoldwiseError(f"--degree is a whole number from 0 to {MOST_DEGREE}, or a range like 1-10, not {value!r}.")
    degrees: set[int] = set()
    items = value.split(",") if isinstance(value, str) else value if isinstance(value, Iterable) else [value]
    for item in items:
        match = re.fullmatch(r"\s*([0-9]{1,2})(?:-([0-9]{1,2}))?\s*", str(item))
        if not match or not int(match[1]) <= int(match[2] or match[1]) <= MOST_DEGREE:
            raise problem
        degrees.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    if not degrees:
        raise problem
    return tuple(sorted(degrees))


def _alphas(value: Any) -> tuple[float, ...]:
    items = value.split(",") if isinstance(value, str) else value if isinstance(value, Iterable) else [value]
    try:
        alphas = tuple(dict.fromkeys(map(float, items)))
    except TypeError, ValueError:
        alphas = ()
    if not alphas or not all(0 <= alpha <= 1e100 for alpha in alphas):
        raise FoldwiseError(f"--alpha is a penalty from 0 to 1e100, or several as in 0.1,1,10, not {value!r}.")
    return alphas


def _scheme(value: Any) -> int | float | str:
    if str(value).lower() in ("loo", "none"):
        return str(value).lower()
    number = _number(value)
    if number is not None and 0 < number < 1:
        return number
    if number is not None and number >= 2 and number.is_integer():
        return int(number)
    raise FoldwiseError(f"--cv is a number of folds (2 or more), a share such as 0.2, loo or none, not {value!r}.")


def _test(value: Any) -> Any:
    share = _number(value)
    if share is not None and not 0 < share < 1:
        raise FoldwiseError(f"--test is a share of the rows, as in 0.2, or a file, but it is {value!r}.")
    return share or (str(value) if hasattr(value, "__fspath__") else value)


def _number(value: Any) -> float | None:
    try:
        return float(value) if isinstance(value, str | Real) else None
    except ValueError:
        return None
