"""Compiled loops. Importing any module here loads Numba, which takes half a second."""
