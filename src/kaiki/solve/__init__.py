"""Solvers: from a summary to coefficients."""
