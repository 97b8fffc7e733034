"""Learning from the user's tables and pictures.

`tables/` reads a file, `splitting/` holds out rows, and `coding.py` turns samples into rows of numbers and
back; `dataset.py` joins those steps. `gan/` and `supervised/` each have a `build.py`, a `loop.py`, a
`model.py` and an `export.py`, and the files of the same names here hold what the two share.
"""
