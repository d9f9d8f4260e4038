"""Reading the store: records, rankings, the verdict, exports and the report."""
