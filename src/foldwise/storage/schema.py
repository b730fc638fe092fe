"""The schema of the model file, in its current format.

Tags and keys here are a promise to users. Once a format is released, any change to them needs the next format number
and a migration. A new kind of term, function or predictor is one more record in `TERM`, `FUNCTION` or `PREDICTOR`.
"""

from dataclasses import dataclass

import numpy as np

from foldwise.predict.blend import Blend
from foldwise.predict.domain import Domain
from foldwise.predict.drift import Profile
from foldwise.predict.fallback import Fallback
from foldwise.predict.fitted import FittedModel, NewSubjects
from foldwise.predict.predictor import Model
from foldwise.predict.reference import Reference
from foldwise.predict.retransformed import Retransformed
from foldwise.results import Result
from foldwise.solvers.expansion import Expansion, ScaledKernel
from foldwise.solvers.few_clusters import Clusters
from foldwise.solvers.fixed_effects import WithEffects
from foldwise.solvers.forest import Forest, LabelMeans
from foldwise.solvers.hypotheses import Sampling
from foldwise.solvers.kernels import Kernel
from foldwise.solvers.linear import Linear
from foldwise.solvers.local import LocalExpansion
from foldwise.solvers.mixture import Mixture
from foldwise.solvers.output import Output
from foldwise.solvers.partition import Partition
from foldwise.solvers.uncertainty import Span, Uncertainty
from foldwise.storage.codecs import (
    BOOLEAN,
    FLOAT,
    INTEGER,
    MATRIX,
    TEXT,
    VECTOR,
    Array,
    Attribute,
    ByName,
    Cells,
    Choice,
    Later,
    Many,
    Maybe,
    OneOf,
    Record,
    Table,
    WhenWanted,
)
from foldwise.storage.result_schema import RESULT
from foldwise.tables.expressions import LABELS, LEAVES, OPERATIONS, Expression
from foldwise.tables.table import Column
from foldwise.terms.absorbed import Absorbed
from foldwise.terms.category import Category
from foldwise.terms.coded import Coded, Codes
from foldwise.terms.curves import Cycle, Polynomial, Ramps, Spline
from foldwise.terms.design import Design
from foldwise.terms.ellipsoid import Ellipsoid
from foldwise.terms.formulas.transform import Step, Transform
from foldwise.terms.imputations import Imputations
from foldwise.terms.interactions import Interactions
from foldwise.terms.number import Logarithm, Number
from foldwise.terms.numbering import Numbering
from foldwise.terms.product import Factor, Product
from foldwise.terms.sources import Source
from foldwise.validation.calibration import Calibration, Spread
from foldwise.validation.error_size import DistanceFactor, FeatureFactor, SeriesEnds, WeightFactor

FORMAT = 4

NUMBERING = Record("numbering", Numbering, labels=Many(TEXT), numbers=VECTOR)


@dataclass(frozen=True)
class Saved:
    """All that a model file holds."""

    result: Result
    model: FittedModel


PLACES = Array(1, np.int64)

# Terms.
ASPECT = Choice("number", "category", "days", "month", "weekday", "hour", "sine", "cosine")
SOURCE = Record("source", Source, column=TEXT, aspect=ASPECT)
CURVE = OneOf(
    Record("polynomial", Polynomial, shift=FLOAT, unit=FLOAT, steps=MATRIX, through_origin=BOOLEAN),
    Record("spline", Spline, shift=FLOAT, unit=FLOAT, knots=VECTOR, mixing=MATRIX),
    Record("cycle", Cycle, period=FLOAT, harmonics=INTEGER),
    Record("ramps", Ramps, knots=VECTOR, unit=FLOAT),
)
NUMBER = Record(
    "number",
    Number,
    source=SOURCE,
    low=FLOAT,
    high=FLOAT,
    fill=VECTOR,
    marked=BOOLEAN,
    origin=FLOAT,
    logarithm=Maybe(Record("logarithm", Logarithm, shift=FLOAT, low=FLOAT)),
    curve=Maybe(CURVE),
    bounds=Maybe(Many(FLOAT)),
)
CATEGORY = Record(
    "category",
    Category,
    source=SOURCE,
    labels=Many(TEXT),
    reference=INTEGER,
    pooled=BOOLEAN,
    matching=Choice("exact", "caseless"),
    unseen=FLOAT,
    shares=Many(FLOAT),
)
FACTOR = Record(
    "factor", Factor, term=OneOf(NUMBER, CATEGORY), degree=INTEGER, against_reference=BOOLEAN, shrunk=BOOLEAN
)
TERM = OneOf(
    NUMBER,
    CATEGORY,
    Record("interactions", Interactions, columns=PLACES, bounds=MATRIX, centre=VECTOR, unit=VECTOR),
    Record("coded", Coded, source=SOURCE, category=CATEGORY),
    Record("codes", Codes, of=TEXT, column=INTEGER, values=VECTOR, labels=Many(TEXT)),
    Record("product", Product, factors=Many(FACTOR), against_reference=BOOLEAN),
    Record(
        "absorbed",
        Absorbed,
        source=SOURCE,
        numbering=NUMBERING,
        shrunk=BOOLEAN,
    ),
)
EXPRESSION: Record = Record(
    "expression",
    Expression,
    unsaved=("start",),
    operation=Choice(*LEAVES, LABELS, *OPERATIONS),
    arguments=Many(Later(lambda: EXPRESSION)),
    word=TEXT,
    written=TEXT,
)
STEP = Record("step", Step, operation=Choice("add", "multiply", "power", "log", "exp"), constant=FLOAT)
TRANSFORM = Record("transform", Transform, steps=Many(STEP))
ELLIPSOID = Record(
    "ellipsoid", Ellipsoid, columns=PLACES, centre=VECTOR, whitening=MATRIX, unit=VECTOR, spreads=VECTOR, fills=BOOLEAN
)
IMPUTATIONS = Record("imputations", Imputations, columns=PLACES, draws=MATRIX, averaged=BOOLEAN)
DESIGN = Record("design", Design, terms=Many(TERM), ellipsoid=Maybe(ELLIPSOID), imputations=Maybe(IMPUTATIONS))

# Predictors.
KERNEL = OneOf(
    Record(
        "kernel",
        Kernel,
        name=Choice("rbf", "matern", "laplacian", "polynomial", "linear"),
        gamma=FLOAT,
        degree=FLOAT,
        coef0=FLOAT,
        nu=FLOAT,
    ),
    Record("learned_kernel", Mixture, embedding=MATRIX, scales=MATRIX, amplitudes=VECTOR, linear=VECTOR),
)
LINEAR = Record("linear", Linear, centre=VECTOR, weights=MATRIX, level=VECTOR)
KERNEL_SUM = Record(
    "kernel_sum",
    Expansion,
    kernel=Record("scaled_kernel", ScaledKernel, kernel=KERNEL, centre=VECTOR, unit=VECTOR),
    points=MATRIX,
    dual=MATRIX,
    level=VECTOR,
)
FUNCTION = OneOf(
    LINEAR,
    Record("with_effects", WithEffects, line=LINEAR, effects=Many(MATRIX)),
    KERNEL_SUM,
    Record(
        "local_kernel_sum",
        LocalExpansion,
        overall=KERNEL_SUM,
        design=DESIGN,
        rows=MATRIX,
        axes=MATRIX,
        partition=Record("partition", Partition, directions=MATRIX, thresholds=VECTOR, children=Array(2, np.int64)),
        members=Array(2, np.int32),
        dual=MATRIX,
    ),
    Record(
        "forest",
        Forest,
        labels=Many(Record("label_means", LabelMeans, column=INTEGER, values=VECTOR, means=VECTOR)),
        splits=Array(2, np.int32),
        thresholds=VECTOR,
        leaves=MATRIX,
        level=FLOAT,
    ),
)
OUTPUT = Record("output", Output, low=FLOAT, high=FLOAT, power=FLOAT, factor=FLOAT, least=FLOAT, most=FLOAT)
FALLBACK = Record("fallback", Fallback, columns=PLACES, bounds=MATRIX, function=LINEAR)
PREDICTOR: OneOf = OneOf(
    Record("single", Model, design=DESIGN, function=FUNCTION, output=OUTPUT, fallback=Maybe(FALLBACK)),
    Record("blend", Blend, design=DESIGN, members=Many(Later(lambda: PREDICTOR)), weights=VECTOR),
    Record(
        "retransformed",
        Retransformed,
        inner=Later(lambda: PREDICTOR),
        transform=TRANSFORM,
        shifts=VECTOR,
        low=FLOAT,
        high=FLOAT,
    ),
)

# What a prediction needs beside its predictor.
COLUMN = Record(
    "column",
    Column,
    unsaved=("reading", "problem", "faulty_cells"),
    name=TEXT,
    kind=Choice("number", "category", "date"),
    spelling=ByName(TEXT),
    missing_codes=Many(FLOAT),
    unit=Maybe(TEXT),
    time_of_day=BOOLEAN,
    span=Many(FLOAT),
    typical=FLOAT,
    time_zone=TEXT,
    utc_offsets=Many(INTEGER),
    first_year=INTEGER,
    literal=BOOLEAN,
    kept_markers=Many(TEXT),
    false_true=Many(TEXT),
    merge_numbers=BOOLEAN,
)
DOMAIN = Record(
    "domain",
    Domain,
    gaps=ByName(VECTOR),
    unknown_spread=ByName(FLOAT),
    slope_variances=ByName(FLOAT),
)
SPREAD = Record("spread", Spread, shift=FLOAT, knots=VECTOR, sizes=VECTOR, scores=VECTOR, count=INTEGER)
CALIBRATION = Record(
    "calibration",
    Calibration,
    plain=SPREAD,
    weighted=Maybe(SPREAD),
    by_weight=Maybe(Record("weight_factor", WeightFactor, power=FLOAT, floor=FLOAT)),
    features=Maybe(Record("feature_factor", FeatureFactor, design=DESIGN, function=LINEAR, low=FLOAT, high=FLOAT)),
    distance=Maybe(
        Record(
            "distance_factor",
            DistanceFactor,
            columns=Many(TEXT),
            cycles=Many(INTEGER),
            last=FLOAT,
            step=FLOAT,
            furthest=INTEGER,
            power=FLOAT,
            ends=Maybe(Record("series_ends", SeriesEnds, column=TEXT, numbering=NUMBERING, times=VECTOR)),
        )
    ),
    least=FLOAT,
    most=FLOAT,
    transform=Maybe(TRANSFORM),
    quantile=FLOAT,
)
UNCERTAINTY = Record(
    "uncertainty",
    Uncertainty,
    centre=VECTOR,
    root=Array(3),
    scale=VECTOR,
    noise_variance=VECTOR,
    degrees_of_freedom=FLOAT,
    span=Maybe(Record("span", Span, unit=VECTOR, offset=VECTOR, basis=Maybe(MATRIX))),
    prior_variance=VECTOR,
)
SAMPLING = Record(
    "sampling",
    Sampling,
    root=MATRIX,
    degrees_of_freedom=FLOAT,
    biased=BOOLEAN,
    coordinates=Maybe(MATRIX),
    clusters=Many(Record("clusters", Clusters, shares=Array(3))),
    own_freedom=Maybe(VECTOR),
    resampled=BOOLEAN,
)
REFERENCE = Record("reference", Reference, baseline=FLOAT, centres=VECTOR, background=Cells())
PROFILE = Record(
    "profile", Profile, table=Table(column=str, label=str, mean=float, sd=float, share=float), rows=INTEGER
)
MODEL: Record = Record(
    "model",
    FittedModel,
    columns=Many(COLUMN),
    missing_markers=Attribute("missing", Many(TEXT)),
    predictor=PREDICTOR,
    domain=DOMAIN,
    calibration=CALIBRATION,
    uncertainty=Maybe(UNCERTAINTY),
    weights=Maybe(COLUMN),
    usual_weight=FLOAT,
    others=Many(COLUMN),
    computed=Many(EXPRESSION),
    target=Maybe(COLUMN),
    sampling=Maybe(SAMPLING),
    reference=Maybe(WhenWanted(REFERENCE)),
    profile=Maybe(WhenWanted(PROFILE)),
    new_subjects=Maybe(
        Record("new_subjects", NewSubjects, column=TEXT, model=Later(lambda: MODEL), known=Maybe(NUMBERING))
    ),
)

SAVED = Record("fit", Saved, result=RESULT, model=MODEL)
