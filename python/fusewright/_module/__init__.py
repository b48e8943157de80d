"""The support code that is pasted into each generated module, so that it runs without Fusewright.

The files are joined into one namespace: their imports of each other are dropped, and the others are gathered.
"""
