"""Battles between stored replies, and the statistics on them: ratings, intervals and retirement."""
