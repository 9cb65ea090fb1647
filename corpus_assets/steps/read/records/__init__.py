"""Parsing lines of text or of JSON into records, and grouping records into documents."""
