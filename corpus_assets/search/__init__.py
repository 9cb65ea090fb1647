"""`find`: searching the published files for a phrase.

The files alone decide what is found, so that finding nothing is evidence. The store then tells the raw file and line
of each hit, and which blocks follow each other where the files cannot.
"""
