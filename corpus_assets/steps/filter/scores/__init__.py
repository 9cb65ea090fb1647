"""`score`: a number from a function of the user's for each document, and thresholds for it."""
