"""Plots, and the HTML report."""

from ase_ead.report.figures import Source, write_picture
from ase_ead.report.page import write_report

__all__ = ["Source", "write_picture", "write_report"]
