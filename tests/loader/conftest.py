collect_ignore = ["accelerated.py"]  # a script for torchrun, which the search for doctests would run
