"""Decontamination: dropping documents that quote an evaluation set. Its settings are `against…` under [dedup]."""
