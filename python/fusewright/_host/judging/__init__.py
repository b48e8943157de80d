"""The two sides of an evaluation, both driven by src/judge.

`examiner` holds the reference and never imports the candidate. `contender` holds a candidate or a baseline.
"""
