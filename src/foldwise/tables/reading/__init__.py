"""Files and frames, as people really have them, read into tables. The entry is `sources.open_table`."""
