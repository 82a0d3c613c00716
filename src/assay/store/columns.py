"""Column types that behave the same on SQLite and PostgreSQL, and the metadata that tables share."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import BigInteger, Dialect, Float, Integer, MetaData, Text, TypeDecorator

from assay.text import storable

metadata = MetaData(naming_convention={"ix": "ix_%(table_name)s_%(column_0_N_name)s"})

Serial = BigInteger().with_variant(Integer, "sqlite")


class Prose(TypeDecorator[str]):
    """Text from outside, which may hold what a database refuses."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and storable(value)


class JsonText(TypeDecorator[Any]):
    """JSON kept as text: PostgreSQL's own JSON types reject some strings that JSON allows."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else json.dumps(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else json.loads(value)


class Usd(TypeDecorator[Decimal]):
    """Dollars as whole trillionths, so that sums are exact in SQLite too."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: Decimal | None, dialect: Dialect) -> int | None:
        return None if value is None else round(value * 10**12)

    def process_result_value(self, value: Any, dialect: Dialect) -> Decimal | None:
        return None if value is None else Decimal(value) / 10**12


class Moment(TypeDecorator[datetime]):
    """A time as seconds since 1970, which no time zone setting can shift."""

    impl = Float
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> float | None:
        return value.timestamp() if value else None

    def process_result_value(self, value: float | None, dialect: Dialect) -> datetime | None:
        return None if value is None else datetime.fromtimestamp(value, UTC)


def now() -> datetime:
    return datetime.now(UTC)
