"""The driver, and the stages through which it takes a submission."""
