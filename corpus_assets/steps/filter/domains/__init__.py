"""`block_domains`: dropping documents by the domain of their URL."""
