"""The settings of each stage.

The docstrings of these classes and their fields become the JSON schema, which editors show as help. Sizes have
limits, so that a slip of the keyboard is refused at once and does not run for days.
"""
