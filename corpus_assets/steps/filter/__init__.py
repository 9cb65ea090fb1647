"""Filtering: dropping documents by domain, length, pattern, language, published rules or a function of the user's."""
