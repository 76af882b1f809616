"""The fitted model: its statistics, its predictions and its saved form."""
