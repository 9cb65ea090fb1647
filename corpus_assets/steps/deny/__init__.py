"""Takedowns: dropping the documents that hold a listed phrase. Its setting is `deny` under [filter]."""
