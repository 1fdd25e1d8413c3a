"""The data and the losses with which each model is trained."""
