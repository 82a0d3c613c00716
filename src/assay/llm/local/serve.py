"""The child process that serves one GGUF file: `python -m assay.llm.local.serve FILE CONTEXT`.

It reads its API key from stdin, writes its address to stdout, and ends when stdin closes. So it
never outlives its parent, however the parent dies.
"""

import os
import sys

import psutil
import xllamacpp


def _threads() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, max(2, psutil.cpu_count(logical=False) or allowed))


def main(path: str, context: str) -> None:
    # llama.cpp logs to stdout too; keep the real one for the address alone.
    to_parent = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    params = xllamacpp.CommonParams()
    params.model.path = path
    params.n_ctx = int(context)
    params.n_parallel = 1  # More slots would divide the context between them.
    params.ctx_shift = False  # Refuse a long prompt; never cut it.
    params.cache_ram_mib = 1024
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _threads()
    params.api_keys = [sys.stdin.readline().strip()]
    params.ui = False
    params.verbosity = 1
    server = xllamacpp.Server(params)
    print(server.listening_address, file=to_parent, flush=True)
    sys.stdin.read()
    os._exit(0)  # A clean shutdown would first finish a reply that nobody is waiting for.


if __name__ == "__main__":
    main(*sys.argv[1:])
