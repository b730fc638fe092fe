"""The charts, as Vega-Lite specifications. A file for each section of the report, and one for the lab."""
