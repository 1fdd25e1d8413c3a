"""Lensless image reconstruction: PSF calibration, deconvolution and tone mapping."""
