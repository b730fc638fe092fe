"""Which column does what."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

from foldwise.errors import FoldwiseError
from foldwise.results import ColumnUse
from foldwise.search.options import Options
from foldwise.tables.expressions import Expression
from foldwise.tables.reading.options import name_list
from foldwise.tables.table import Column, Table, check_usable, name_key
from foldwise.terms.formulas.parsing import Written
from foldwise.terms.formulas.reader import Reader, read_formula

SIGNS = r"[*/^(]"  # of arithmetic. A plus or a minus is more often part of a misspelt name


@dataclass(frozen=True)
class Roles:
    target: Column
    features: tuple[Column, ...]
    weights: Column | None
    group: Column | None
    time: tuple[Column, ...]  # one column, a date and its time of day, or a year and its parts
    series: Column | None
    folds: Column | None
    clusters: tuple[Column, ...]
    left_out: dict[str, str]  # why, by name
    surveyed: tuple[Column, ...]  # the features, or the variables of a formula's terms
    computed: tuple[Expression, ...]  # the columns that a formula or the weights add to the table

    @classmethod
    def of(cls, table: Table, options: Options) -> Roles:
        """`options` must have been `resolved`."""
        formula, weighting = options.resolved, _weighting(table, options.weights)
        expressions = [formula.response, formula.target, *formula.inputs] if formula else []
        computed = tuple(
            {one.name: one for one in (*expressions, weighting) if one and one.operation != "column"}.values()
        )
        if clash := {one.name for one in computed} & {name for one in (*expressions, *computed) for name in one.reads}:
            raise FoldwiseError(f"{clash.pop()} is both a column and an expression of the formula. Rename the column.")

        def column_of(one: Expression) -> Column:
            return table.find([one.name])[0] if one.operation == "column" else one.column

        target = column_of(formula.target) if formula else table.find([options.target or ""])[0]
        group, series, folds = (
            table.find([name])[0] if name else None for name in (options.group, options.series, options.folds)
        )
        time = _time_columns(table, options.time) if options.time else ()
        weights, clusters = column_of(weighting) if weighting else None, tuple(table.find(options.cluster or ()))
        taken = {
            column.name: role for role, column in (("weights", weights), ("group", group), ("folds", folds)) if column
        }
        if target.name in (*taken, *(one.name for one in time), series and series.name):
            raise FoldwiseError(
                f"{target.name!r} is the target, so it cannot be the weights, group, folds, time or series too."
            )
        dropped = {column.name for column in table.find(options.drop)}
        if formula:
            wanted, dropped = table.find(name for one in formula.inputs for name in one.reads), set()
        elif options.features is None:
            wanted = [one for one in table.columns if one.name not in (target.name, *taken, *(options.cluster or ()))]
        elif target in (wanted := table.find(options.features)):
            raise FoldwiseError(
                f"{target.name!r} is the target, so it cannot be a feature too. Take it from --features."
            )
        features = tuple({column.name: column for column in wanted if column.name not in dropped}.values())
        if group and not (features or formula) and options.features is None and not dropped and options.degree != (0,):
            raise FoldwiseError(
                f"{group.name!r} is the group, which leaves no features. To use it as one too, name it in --features."
            )
        remedy = (
            "You can also leave a feature out with --drop or, if it holds text, read it as labels with --categorical."
        )
        faulty = any(column.problem for column in features)
        read = table.find(name for one in computed for name in one.reads)
        used = filter(None, (target, weights, group, *time, series, folds, *clusters, *features, *read))
        check_usable(used, remedy if faulty and not formula else "")
        for role, numeric in (("target", target), ("weights", weights)):
            if numeric and numeric.kind != "number":
                raise _not_numbers(table, numeric, role)
        _check_time(table, time)
        surveyed = features
        if formula:
            columns = ((column_of(one.expression), one.labels) for one in formula.variables)
            surveyed = tuple({one.name: as_labels(one) if labels else one for one, labels in columns}.values())
        left_out = dict.fromkeys(dropped, "dropped")
        return cls(target, features, weights, group, time, series, folds, clusters, left_out, surveyed, computed)

    def with_features(self, features: tuple[Column, ...], group: tuple[str, ...]) -> Roles:
        """The features as the search used them. Any that it left out were identifiers, or the folds' group."""
        if self.surveyed is not self.features:
            return self
        gone = {column.name for column in self.features} - {column.name for column in features}
        reasons = {name: "keeps rows together in folds" if (name,) == group else "an identifier" for name in gone}
        return replace(self, features=features, left_out=self.left_out | reasons)

    def uses(self, table: Table, options: Options) -> tuple[ColumnUse, ...]:
        unasked = "not in the formula" if options.formula else "not in --features"
        uses: dict[str, ColumnUse] = {}
        for column in self.clusters:
            uses[column.name] = ColumnUse(column.name, "ignored", "cluster", "clusters the standard errors")
        if self.group:
            uses[self.group.name] = ColumnUse(self.group.name, "ignored", "group", "keeps rows together in folds")
        if self.folds:
            uses[self.folds.name] = ColumnUse(self.folds.name, "ignored", "folds", "gives the folds")
        if self.weights:
            uses[self.weights.name] = ColumnUse(self.weights.name, "ignored", "weights", "weighs the rows")
        if self.series:
            uses[self.series.name] = ColumnUse(self.series.name, "ignored", "unused", "tells the series apart")
        for column in self.time:
            uses[column.name] = ColumnUse(column.name, "ignored", "time", "orders the folds")
        uses |= {
            column.name: ColumnUse(column.name, column.kind, "feature", column.reading) for column in self.features
        }
        if formula := options.resolved:
            numbers = {name for one in formula.variables if not one.labels for name in one.expression.reads}
            uses |= {
                one.name: replace(uses[one.name], kind="category") for one in self.features if one.name not in numbers
            }
            uses |= {one.name: ColumnUse(one.name, one.kind, "target") for one in table.find(formula.response.reads)}
        uses[self.target.name] = ColumnUse(self.target.name, "number", "target", self.target.reading)
        names = dict.fromkeys([*(column.name for column in table.columns), *uses])
        return tuple(
            uses.get(name) or ColumnUse(name, "ignored", "unused", self.left_out.get(name, unasked)) for name in names
        )


def resolved(table: Table, options: Options) -> Options:
    """The options, with their formula and their clusters read against the table."""
    if options.cluster:
        options = replace(options, cluster=tuple(dict.fromkeys(column.name for column in table.find(options.cluster))))
    if options.formula is None:
        return options
    named = [*options.drop, *filter(None, [options.group, options.folds]), *(options.cluster or ())]
    weighting = _weighting(table, options.weights)
    reserved = [*(column.name for column in table.find(named)), *([weighting.name] if weighting else ())]
    if options.features is not None:  # those of the model that --like names
        reserved += {column.name for column in table.columns} - {one.name for one in table.find(options.features)}
    formula = read_formula(options.formula, table, reserved)
    read = {name for one in formula.inputs for name in one.reads}
    if both := [column.name for column in table.find(options.drop) if column.name in read]:
        raise FoldwiseError(f"{both[0]!r} is both in the formula and in --drop. Take it from one of them.")
    if options.target and table.find([options.target])[0].name != formula.target.name:
        raise FoldwiseError(
            f"The formula's target is {formula.target.name!r}, not {options.target!r}. Leave --target out."
        )
    if formula.transform and not formula.transform.rises and options.quantile not in (None, 0.5):
        raise FoldwiseError(f"{formula.response.name} turns the target's quantiles over. Use a transform that rises.")
    if not (formula.terms or formula.intercept):
        raise FoldwiseError("The formula has neither a term nor an intercept. For the mean alone, write ~ 1.")
    if formula.is_additive and not options.choice.smooths:
        raise FoldwiseError(f"s() and re() need --model additive, not {options.model}. Leave --model out.")
    formula = formula.smoothed() if options.choice.smooths and not formula.is_additive else formula
    formula = formula if options.choice.absorbs else formula.with_effects_as_labels()
    return replace(options, resolved=formula, intercept=formula.intercept)


def as_labels(column: Column) -> Column:
    return column if column.kind == "category" else Column(column.name, "category", literal=True)


def weight_expression(text: str, signs: str = SIGNS) -> Expression | None:
    """None if the text has none of these signs, and so is only a name, or if it is no expression at all."""
    with suppress(FoldwiseError, ValueError):
        (found,) = Written(text).expressions() if re.search(signs, text) else ()
        return found
    return None


def _weighting(table: Table, text: str | None) -> Expression | None:
    return None if text is None else column_or_arithmetic(table, text, "--weights")


def column_or_arithmetic(table: Table, text: str, given_as: str, signs: str = SIGNS) -> Expression:
    """The column of that name or, if there is none, arithmetic on columns."""
    if _is_column(table, text) or not (found := weight_expression(text, signs)):
        return Expression("column", (), table.find([text])[0].name)
    return Reader(Written(text, given_as), table).number(found)


def _time_columns(table: Table, text: str) -> tuple[Column, ...]:
    """The column of that name or, if there is none, those of a list."""
    return tuple(table.find([text] if _is_column(table, text) else name_list(text)))


def _is_column(table: Table, text: str) -> bool:
    return name_key(text) in {name_key(one.name) for one in table.columns}


def _check_time(table: Table, time: tuple[Column, ...]) -> None:
    if time and time[0].kind == "category":
        raise _not_numbers(table, time[0], "time")
    if len(time) < 2 or all(one.kind != "date" for one in time):
        return
    if not (len(time) == 2 and time[0].kind == "date" and time[1].kind == "number" and time[1].time_of_day):
        raise FoldwiseError(
            "Several --time columns are a date and then its time of day, or a year and then its parts, as in "
            "--time year,month. Name one of those, or a single column."
        )


def _not_numbers(table: Table, column: Column, role: str) -> FoldwiseError:
    cells = table.parts[0].load([column.name]).to_series().drop_nulls()
    holds = ("dates" if column.kind == "date" else "text") + (f", such as {str(cells[0])!r}" if len(cells) else "")
    needs = "dates or numbers" if role == "time" else "numbers"
    return FoldwiseError(f"The {role} column {column.name!r} holds {holds}. Choose a column of {needs}.")
