"""Detects faults that raise no error: in the window, mask or illuminators, and a run of denials."""
