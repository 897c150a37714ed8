"""Stands in for the package qm9pack, with a few of its rows: every 900th, which is in the test split, and 11 more.

QM9: Ramakrishnan, Dral, Rupp and von Lilienfeld, Sci. Data 1, 140022 (2014). qm9pack is under the MIT licence.
"""
