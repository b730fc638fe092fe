"""The constants of the search that change an answer, each with the reason for its value.

"Measured" points to a table in docs/benchmarks.md. "A budget" is set by the time that it allows on two cores, and
"a convention" was not tuned. Constants that belong to one term, solver or check stand beside that code.
"""

# Folds.
MOST_OUTER_FOLDS = 10  # a convention: a named model's nested folds are then those that select
FEWER_FOLDS = 5  # a budget, for searches in which each training set is costly
MANY_ROWS, MANY_COLUMNS = 1000, 30  # a budget: past either, the automatic search selects with the fewer folds too
COSTLY_WIDE_RIDGE = 1e9  # a budget, in rows^2 * columns, which is the cost of one wide training set
COSTLY_RIDGE_COLUMNS = 2000  # a budget: each decomposition then takes about a second
GROUP_FOLDS_IN_TIME = 3  # a budget: time and group folds multiply, and each is nested
SELECTING_ROWS = 500  # a budget: with --horizon, half of the folds select if they hold out this many rows
MOST_REHEARSED_SETS = 20  # a budget: a forward cross-validation with more training sets shares its terms among them

# How many times the RMSE of shuffled folds another way of holding rows out must give to be clearly worse. Forward folds
# train on fewer rows, which alone costs up to a tenth. These are conventions, checked under "Claims on real tables".
WORSE_IN_TIME = 1.1  # along a date, or a number that reads as one
WORSE_IN_ORDER = 1.25  # along rows that are merely sorted, or whose errors come in streaks
WORSE_FOR_NEW_SUBJECTS = 1.15
SEASONAL_GAIN = 0.95  # a season is reported if repeating it has under this share of the last value's RMSE
LONGER_SEASON_GAIN = 0.8  # and a longer one replaces it under this share, since two years repeat as well as one

# Standard errors. Their coverage is measured under "Coefficients".
FEW_CLUSTERS = 30  # degrees of freedom: if CR2 gives any coefficient fewer, it replaces CR1
LEAST_SERIES = 4  # a convention: as many as the fewest stretches of time
MOST_JACKKNIFE_PARTS = 20  # a budget, since each is one more fit
MANY_TIMES = 200  # with fewer, Newey-West errors are too small, so stretches of time serve as clusters
STRETCHES, LEAST_STRETCHES = 0.4, 4  # their number, over times^(2/3): the rule of Lazarus and others for cosine terms

# Selection by the automatic search. Each is measured under "Selection rules".
LINE_MARGIN = 1.0  # the best straight line wins unless it is this many standard errors behind the best
SIMPLER_LINE_MARGIN = 0.5  # then a simpler line, or the mean, may be this many further behind
SIMPLER_CURVE_MARGIN = 0.2  # if a curve won, a simpler family may be this many behind
KERNEL_OPTIMISM = 25.0  # a learned kernel's own score is too low by about the factor exp(this / rows)
MOST_OPTIMISM = 0.1  # the cap on that exponent, which would otherwise rule out kernels on very few rows
MOST_SETTINGS = 50  # a convention: rows that repeat no more settings than this are a designed experiment

CLOSE = 1.15  # a convention: an additive model within this many times the winner's RMSE is shown as the readable one

# Additive models. With wholly separate penalties, a few outliers could bend one curve wildly: on the Ames houses, the
# held-out RMSE was 32,200 against 22,800. So the search has a prior, of this precision, on the penalties' logarithms.
POOLING = 3.0
SMOOTH_KNOTS = 10  # a convention, which is mgcv's
MOST_DENSE_LABELS = 100  # a budget: past this, the shrunken column with the most labels is eliminated

# How hard each kind of model is to read, which breaks ties. Only the order matters. A polynomial's is its degree.
PENALTY_TIER, QUANTILE_TIER, LOG_TIER = 0.1, 0.2, 0.3  # added for a penalty, for absolute loss, and for each logarithm
LABELS_TIER = 0.5  # added where whole numbers are labels too, or a column's labels are not pooled
SPLINE_TIER, INTERACTIONS_TIER, KERNEL_TIER, TREES_TIER, BLEND_TIER = 4, 5, 100, 200, 300

# How far the automatic search extrapolates, in ranges of the training targets. Both are conventions.
REACH = 1.0
TREND_REACH = 20.0  # a straight forecast is meant to leave the range that it has seen
LEAST_SHARE_OF_LOWEST = 0.25  # a model of the target's logarithm or root stops at this share of the lowest target
LOG_RANGE = 3.0  # over a smaller ratio of highest to lowest target, a logarithm is within 8% of the range from a line

# Which candidates the automatic search tries. All are budgets, which `--effort` multiplies.
EFFORT = {"quick": 0.15, "normal": 1.0, "deep": 6.0}
DEGREES = (1, 2, 3)
KNOTS = RAMPS = 8
RIDGE_WORK = 4e10  # in columns^2 * (rows + DECOMPOSITIONS * columns)
DECOMPOSITIONS = 200  # what all the folds' decompositions cost, in columns^3
ALL_LABELS_WORK = 5  # times as much for the straight ridge that keeps every label
LEAST_COLUMN_LIMIT = 40  # more columns than rows are tried only up to this many
QUANTILE_WORK = 1e7  # in rows * (columns + 10)^2
ROWS_PER_QUANTILE_COLUMN = 3  # with fewer, an unpenalised absolute-loss fit all but passes through the rows
WIDE = 150  # past this many columns, least squares is tried only at degree one, and penalties have a floor
WIDE_FLOOR = 2e-8  # of the columns' total spread: just above where cross-products need a second pass
ROOM_IF_READ_OFTEN, ROOM_WITH_EFFECTS = 3, 8  # times 40 MB: a design that is read dozens of times is kept in memory
MOST_INDICATOR_ENTRIES = 10_000_000  # 80 MB; past this, ridge on more labels than rows counts them instead

# The learned kernel. Its accuracy as a whole is measured under "Accuracy"; its constants were not tuned one by one.
STEPS_PER_ROOT_ROW, LEARNING_STEPS = 1.3, (25, 240)  # a budget: the number of steps, and its limits
LEARNING_EFFORT = {"quick": 0.4, "normal": 1.0, "deep": 2.5}
LOCAL_WEIGHTS = (0.0, 0.5, 1.0)
LEAST_KERNEL_ROWS = 20
MOST_KERNEL_ROWS, MOST_KERNEL_COLUMNS, MOST_LANDMARK_SPLITS = 2_000_000, 1500, 50  # budgets
MOST_LOCAL_CELLS = 60_000_000  # of rows times columns, at any effort: a model file holds them, and must open again
MOST_NAMED_KERNEL_ROWS = 500_000  # a budget, for the search on a formula's terms, which tries several widths
MOST_LEARNING_ROWS, MOST_LEARNING_ENTRIES = 50_000, 8_000_000  # budgets
MOST_RAMPED_NUMBERS = 40  # a budget, since each number's ramps are RAMPS more inputs
CURVE_SCALE, EMBEDDING_SCALE = 0.3, 0.7  # where the scales of ramps and of embedded labels start, against a number's 1
ROWS_PER_EMBEDDED_LABEL = 40  # with fewer, a label's place on the line would mostly reflect its own rows' noise
PILOT_PENALTY = 2.0  # of the quick ridge fit that places labels and picks the target's transform
LOG_TARGET_GAIN = 0.7  # logs must cut that fit's absolute error to this share; any less takes the square root

ROWS_PER_SHRUNKEN_LABEL = 1.5  # with fewer, the variance between labels can hardly be told from the noise
ROWS_PER_KERNEL_CODE = 150  # measured: on smaller tables, such indicators cost a kernel more than they gave
CODE_COLUMNS = 100  # a budget: the most indicators that whole numbers may add, as labels, to one design

# Boosted trees. Their size follows the number of rows, and held-out rows choose among these shares of the trees.
STOPS = (0.1, 0.2, 0.35, 0.5, 0.75, 1.0)
TREES_PER_ROOT_ROW, TREES = 1.5, (40, 250)  # a budget: the number of trees, and its limits
TREES_EFFORT = {"quick": 0.4, "normal": 1.0, "deep": 4.0}  # times as many trees, at a lower or higher rate
LEAVES_POWER, LEAF_ROWS, RATE, COLUMN_SHARE = 0.37, 10, 0.12, 0.5  # measured, on the tables marked (d)
LEAST_TREE_ROWS, TREE_ROWS = 60, 500
CURVED = 0.85  # between those sizes, trees are tried only if some model has under this share of the best line's loss
ROWS_FOR_EVERY_COLUMN = (
    1000  # with this many rows a column, each split may choose from all: it is quicker, and no worse
)
MOST_SORTED_ROWS, MOST_SORTED_CELLS = 2500, 100_000  # measured: past either, histograms are quicker or more accurate
THREADED_LEAF_CELLS = 9000  # with fewer cells a leaf, histogram boosting is mostly Python, and threads slow it down

# Blends. These were measured on the tables marked (d) under "Accuracy".
PICKING_OPTIMISM = 10.0  # the score of the best of many curves is too low by about exp(this / effective rows)
OUTLYING_LOSS = 5.0  # times the mean, past which the loss that every member has on a row counts no further
# At equal loss, the prior weighs a kernel and trees this many times another model, which mostly repeats the kernel.
KERNEL_SHARE, TREES_SHARE = 6.0, 3.0
PRIOR_DISCOUNT = 3.0  # and it divides each weight by this power of the member's loss
PRIOR_ROWS = 500  # it counts for as much as this many held-out rows
BLEND_MARGIN = 0.25  # standard errors by which trees or a blend must beat a curve
LEAST_GAIN = 0.005  # and the share of the loss that they must save
LEAST_WEIGHT = 0.05
MEMBER_COST = 0.002  # the share of the loss that a further member must save
MEMBER_REACH = 2.0  # a budget: a model with more than this many times the best loss is not tried as a member
BLENDING_ROWS = 2500  # a budget: within an outer fold or in time, splits are added until they hold out this many rows
BLENDING_SHARE = 0.45  # of those, within an outer fold that chooses only among curves, where little is at stake

# The named kernel leaves wild rows out of its scales and landmarks. These are conventions.
WILD_DISTANCE = 10.0  # from the central 95% of a column, in widths of that
MOST_WILD_SHARE = 0.1  # if more rows than this are wild, they are simply how the table is
