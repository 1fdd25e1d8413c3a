"""Trains and evaluates the models. This package runs on a workstation, never on the device."""
