"""Estimation and testing on arrays, for many areas at once.

The last axis of a response runs over brains, and NaN marks a brain that is left out. A design is
a list of columns, each of which broadcasts against the response.
"""
