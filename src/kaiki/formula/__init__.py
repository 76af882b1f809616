"""Formulas: a closed grammar, its expression tree, and the way from terms to columns of numbers."""
