"""Format version 1 of OUT, and the way from it to version 2. No other code knows an old format. Start at `out`.

Version 1 was written by releases 0.1 and 0.2. Their steps have all been revised since, so each is computed again.
"""
