"""The device on which a site trains or predicts. Records and messages stay on the CPU."""

from __future__ import annotations

import torch

from conservai_geo import InputError


def usable_device(name: str) -> torch.device:
    """Return the device, once it has done a sum: an old driver shows only then."""
    try:
        device = torch.device(name)
        torch.ones(1, device=device).add(1).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"torch cannot compute on '{name}' ({reason}). Give --device cpu, mps, cuda or cuda:N."
        ) from error
    return device
