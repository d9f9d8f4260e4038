"""Resolving every open choice of a served model, before any weights are downloaded."""
