"""Files and frames, as people really have them, read into tables. The entry is `sources.open_table`.

1. A module for each format gives a `Source`: names, and parts whose cells are not yet interpreted.
2. `survey` goes through the sources once, and tallies what each column's cells could be.
3. `columns.inference` turns each tally into a `Column` and a parser.
4. The table's parts apply those parsers whenever they are loaded.
"""
