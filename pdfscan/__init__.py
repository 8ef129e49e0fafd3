"""pdfscan: how well do the data constrain parton distributions and what is computed from them?"""

__version__ = "0.1.0"
