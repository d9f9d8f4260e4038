"""The database, which is the source of truth about every submission."""
