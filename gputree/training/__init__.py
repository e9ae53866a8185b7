"""Grows many trees over one table: forests, the folds of a cross-validation, and work on a cluster."""
