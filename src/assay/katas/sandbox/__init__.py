"""Where agents, and the code that they write, are run.

A sandboxed command sees one writable folder, the system's programs and whatever is mounted on purpose. It has
none of the user's files or variables, and no network but a tunnel to the gateway.
"""

from assay.katas.sandbox.isolation import find_engine, find_sandbox

__all__ = ["find_engine", "find_sandbox"]
