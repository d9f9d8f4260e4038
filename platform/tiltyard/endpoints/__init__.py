"""Talking to OpenAI-compatible endpoints: contestants, judges, guards and servers under a sweep."""
