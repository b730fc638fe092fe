"""Which column does what."""

from dataclasses import dataclass, replace

from foldwise.errors import FoldwiseError
from foldwise.results import ColumnUse
from foldwise.search.options import Options
from foldwise.tables.table import Column, Table, check_usable


@dataclass(frozen=True)
class Roles:
    target: Column
    features: tuple[Column, ...]
    weights: Column | None
    group: Column | None
    time: Column | None
    series: Column | None
    left_out: dict[str, str]  # why, by name

    @classmethod
    def of(cls, table: Table, options: Options) -> "Roles":
        (target,) = table.find([options.target])
        named = (options.weights, options.group, options.time, options.series)
        weights, group, time, series = (table.find([name])[0] if name else None for name in named)
        taken = {column.name: role for role, column in (("weights", weights), ("group", group)) if column}
        if target.name in (*taken, time and time.name, series and series.name):
            raise FoldwiseError(
                f"{target.name!r} is the target, so it cannot be the weights, group, time or series too."
            )
        dropped = {column.name for column in table.find(options.drop)}
        if options.features is None:
            wanted = [column for column in table.columns if column.name not in (target.name, *taken)]
        elif target in (wanted := table.find(options.features)):
            raise FoldwiseError(
                f"{target.name!r} is the target, so it cannot be a feature too. Take it from --features."
            )
        features = tuple({column.name: column for column in wanted if column.name not in dropped}.values())
        if group and not features and options.features is None and not dropped and options.degree != (0,):
            raise FoldwiseError(
                f"{group.name!r} is the group, which leaves no features. To use it as one too, name it in --features."
            )
        remedy = (
            "You can also leave a feature out with --drop or, if it holds text, read it as labels with --categorical."
        )
        faulty = any(column.problem for column in features)
        check_usable(filter(None, (target, weights, group, time, series, *features)), remedy if faulty else "")
        for role, numeric in (("target", target), ("weights", weights)):
            if numeric and numeric.kind != "number":
                raise _not_numbers(table, numeric, role)
        if time and time.kind == "category":
            raise _not_numbers(table, time, "time")
        return cls(target, features, weights, group, time, series, dict.fromkeys(dropped, "dropped"))

    def with_features(self, features: tuple[Column, ...]) -> "Roles":
        """The features as the search used them. Any that it left out were identifiers."""
        gone = {column.name for column in self.features} - {column.name for column in features}
        return replace(self, features=features, left_out=self.left_out | dict.fromkeys(gone, "an identifier"))

    def uses(self, table: Table) -> tuple[ColumnUse, ...]:
        uses = {
            column.name: ColumnUse(
                column.name, "ignored", "unused", self.left_out.get(column.name, "not in --features")
            )
            for column in table.columns
        }
        if self.group:
            uses[self.group.name] = ColumnUse(self.group.name, "ignored", "group", "keeps rows together in folds")
        if self.weights:
            uses[self.weights.name] = ColumnUse(self.weights.name, "ignored", "weights", "weighs the rows")
        if self.time:
            uses[self.time.name] = ColumnUse(self.time.name, "ignored", "time", "orders the folds")
        uses |= {
            column.name: ColumnUse(column.name, column.kind, "feature", column.reading) for column in self.features
        }
        uses[self.target.name] = ColumnUse(self.target.name, "number", "target", self.target.reading)
        return tuple(uses.values())


def _not_numbers(table: Table, column: Column, role: str) -> FoldwiseError:
    cells = table.parts[0].load([column.name]).to_series().drop_nulls()
    holds = ("dates" if column.kind == "date" else "text") + (f", such as {str(cells[0])!r}" if len(cells) else "")
    needs = "dates or numbers" if role == "time" else "numbers"
    return FoldwiseError(f"The {role} column {column.name!r} holds {holds}. Choose a column of {needs}.")
