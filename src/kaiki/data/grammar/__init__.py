"""What one cell could mean, without regard to its column."""
