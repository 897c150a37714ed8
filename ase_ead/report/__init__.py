"""Plots, and the HTML report."""

from ase_ead.report.figures import Part, Source, write_picture
from ase_ead.report.page import write_report

__all__ = ["Part", "Source", "write_picture", "write_report"]
