"""Checks of the hardware behaviour that the door relies on, for `lensfr self-test`.

Each `check_*` function returns what it measured, or raises a `LensfrError` with the remedy.
"""
