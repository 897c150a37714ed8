"""For i-PI's <pes_path> and `i-pi-py_driver -P`. Without a checkout, use the path from `ase-ead ipi --plugin`."""

from ase_ead.engines.ipi.ipi_ead import EADDriver

__DRIVER_NAME__ = "ead"
__DRIVER_CLASS__ = "EADDriver"
__all__ = ["EADDriver"]
