"""Large texts, stored once each under their hash."""

import hashlib

from sqlalchemy import Column, Connection, Table, Text, select

from assay.store.columns import metadata
from assay.store.statements import insert_new

blobs = Table("blobs", metadata, Column("hash", Text, primary_key=True), Column("text", Text, nullable=False))


def name_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def put(connection: Connection, text: str) -> str:
    name = name_of(text)
    insert_new(connection, blobs, {"hash": name, "text": text})
    return name


def get(connection: Connection, name: str) -> str:
    text: str = connection.execute(select(blobs.c.text).where(blobs.c.hash == name)).scalar_one()
    return text
