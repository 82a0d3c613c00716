"""Installs the Python katas' toolchain, which the Ray tests cannot do where they have no network."""

import asyncio

from assay.config import Project
from assay.katas.checking.toolchains import toolchain_for
from assay.katas.sandbox import find_sandbox

if __name__ == "__main__":
    asyncio.run(toolchain_for(find_sandbox(Project.find()), "python"))
