"""What follows from aliased terms: what determines them, and which rows can still be estimated."""
