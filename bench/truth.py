"""How close the reported times come to those of a run that nothing observes.

Usage: truth.py [PART...], where the parts are truth, fit, budget and million.
docs/benchmarks.md has the method.
"""
