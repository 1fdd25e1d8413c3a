"""Selects bfloat16 or float32 for a device."""

import torch


def get_compute_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 if `device` has instructions for it, and float32 otherwise."""
    supports_bfloat16 = device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if supports_bfloat16 else torch.float32


def enable_autocast(device: torch.device) -> torch.autocast:
    """Return a context that runs networks in the compute dtype of `device`."""
    is_enabled = get_compute_dtype(device) == torch.bfloat16
    return torch.autocast(device.type, enabled=is_enabled, dtype=torch.bfloat16)
