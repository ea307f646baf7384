"""The work of an Impute call: from files, through the methods of `impute`, back to files.

Only `job` loads with the server. The rest is slow to import, and loads on first use.
"""
