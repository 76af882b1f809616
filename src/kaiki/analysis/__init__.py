"""Further questions about a fit: whether it can be trusted, and which x gave a measured y."""
