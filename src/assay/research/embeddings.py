"""Vectors for pages, from a small model that runs in this process. Each text is embedded once and stored."""

import os
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select

from assay.errors import AssayError
from assay.hashing import digest
from assay.llm.local.weights import cache_folder
from assay.research import tables
from assay.store.database import Database
from assay.store.sql import insert_all_new

Vectors = NDArray[np.float32]

MODEL = "Xenova/all-MiniLM-L6-v2"
DIMENSIONS = 384

_TEXTS_PER_COMMIT = 256
_MOST_BY_KEY = 500


class EmbeddingsUnavailable(AssayError):
    """The model cannot be fetched or loaded."""


def key_of(text: str) -> str:
    return digest(MODEL, text)


def stored(database: Database, texts: Sequence[str]) -> Vectors:
    """A row of unit length for each text."""
    keys = list(map(key_of, texts))
    with database.read() as connection:
        query = select(tables.embeddings)
        # For a whole workspace, one pass over the table beats asking by key.
        rows = connection.execute(query if len(keys) > _MOST_BY_KEY else query.where(tables.embeddings.c.key.in_(keys)))
        known: dict[str, bytes] = {row.key: row.vector for row in rows}
    missing = list({key: text for key, text in zip(keys, texts, strict=True) if key not in known}.items())
    for start in range(0, len(missing), _TEXTS_PER_COMMIT):
        batch = dict(missing[start : start + _TEXTS_PER_COMMIT])
        known |= zip(batch, (vector.tobytes() for vector in embed(list(batch.values())).astype("<f4")), strict=True)
        with database.transaction() as connection:
            insert_all_new(connection, tables.embeddings, [{"key": key, "vector": known[key]} for key in batch])
    return np.frombuffer(b"".join(known[key] for key in keys), "<f4").reshape(len(keys), DIMENSIONS)


def embed(texts: Sequence[str]) -> Vectors:
    return np.array(list(_model().embed(texts, batch_size=16)), np.float32)


@cache
def _model() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from huggingface_hub import hf_hub_download

    folder = cache_folder() / MODEL.replace("/", "--")
    files = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "onnx/model.onnx")
    try:
        for name in files:
            if not (folder / name).exists():
                hf_hub_download(MODEL, name, local_dir=folder)
        if all(model["model"] != MODEL for model in TextEmbedding.list_supported_models()):
            TextEmbedding.add_custom_model(MODEL, PoolingType.MEAN, True, ModelSource(hf=MODEL), DIMENSIONS)
        return TextEmbedding(MODEL, str(folder), threads=1, specific_model_path=str(folder))
    except Exception as error:  # The hub's client, its HTTP library and the runtime each have their own.
        first_line = str(error).strip().partition("\n")[0]
        raise EmbeddingsUnavailable(f"Cannot load {MODEL}: {first_line}") from error
