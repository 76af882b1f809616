"""The one pass: any number of rows become the weighted cross-products of their features."""
