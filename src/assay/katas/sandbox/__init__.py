"""Where agents, and the code that they write, are run.

A box holds one writable folder, the system's programs and whatever is mounted on purpose. It has
none of the user's files or variables, and no network but a tunnel to the gateway.
"""

from assay.katas.sandbox.box import Box, Ended, Limits
from assay.katas.sandbox.choosing import find_sandbox
from assay.katas.sandbox.supervising import Sandbox
from assay.katas.sandbox.trees import bytes_in, cleared, copy_tree, files_in, remove_tree, scratch_folder

__all__ = [
    "Box",
    "Ended",
    "Limits",
    "Sandbox",
    "bytes_in",
    "cleared",
    "copy_tree",
    "files_in",
    "find_sandbox",
    "remove_tree",
    "scratch_folder",
]
