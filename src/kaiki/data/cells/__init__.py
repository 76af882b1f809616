"""What the cells of a column mean. The same rules serve every format."""
