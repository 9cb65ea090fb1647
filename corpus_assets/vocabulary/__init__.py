"""Training a tokenizer on the corpus. It is no step, since new data must never change the ids under a model."""
