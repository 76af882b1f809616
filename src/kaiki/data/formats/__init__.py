"""Where the cells of a table are, in each format. Nothing here decides what they mean."""
