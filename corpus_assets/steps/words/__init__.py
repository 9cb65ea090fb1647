"""Where Chinese words begin in the text, for whole-word masking. `wwm` carries that over to tokens."""
