"""Reading: which files of RAW are data, how each format is opened, and how its lines become records."""
