"""Choose the types in which a transform gets a file's columns, and see that the choice bends nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_etlsql.errors import EtlSqlError, excerpt, suggest
from airflow_provider_etlsql.sources.base import Batch, Source, Target
from airflow_provider_etlsql.sources.survey import Found, Survey
from airflow_provider_etlsql.tsql.model import Column
from airflow_provider_etlsql.tsql.names import loosely
from airflow_provider_etlsql.tsql.types import SqlType
from airflow_provider_etlsql.values.arrays import among, first_marked, matching
from airflow_provider_etlsql.values.arrow_types import arrow_type
from airflow_provider_etlsql.values.convert_array import simplified
from airflow_provider_etlsql.values.extents import TEXT

_NUMBERS = ("integer", "decimal", "float")
_HINTS = ("text", *_NUMBERS, "date", "datetime")


class FrameTypes:
    """In pandas, the text "5" times 2 is "55". So one bad cell must never turn a column of numbers into text."""

    def __init__(self, source: Source, target: Target, as_text: bool | Sequence[str]) -> None:
        self._target, self._hints = target, _Hints(target, as_text)
        self._numbers, self._words = Counter[str](), Counter[str]()
        self._first_word: dict[str, str] = {}
        self._misleading: set[str] = set()
        self._guessed: dict[pa.DataType, str] = {}
        with source.open(self._hints) as batches:
            found = Survey(self._hints, guesses_all=True).read(self._observed(batches)).columns
        names = [each.name for each in found]
        for name in () if isinstance(as_text, bool) else as_text:
            if loosely(name) not in map(loosely, names):
                raise EtlSqlError(f"transform_text names {name!r}, which the source lacks.{suggest(name, names)}")
        self.columns = [Column(each.name, self._type(each)) for each in found]

    def check(self, result: Batch) -> None:
        """What the function passes on to another kind of column no longer has the file's spelling to go by."""
        for name, values in zip(result.names, map(simplified, result.values), strict=True):
            if not (column := self._target.column(name)):
                continue
            if column.type.family == "text" and values.type in self._guessed:
                raise EtlSqlError(
                    f"The transform gives {values.type} for the text column {column.name!r}. If that is the source's "
                    f"{self._guessed[values.type]!r}, name it in transform_text to keep its spelling. If not, make "
                    "text of it in the function."
                )
            if column.type.family != "text" and self._misleading and pa.types.is_string(values.type):
                for index in first_marked(among(pc.utf8_trim_whitespace(values), list(self._misleading))):
                    raise EtlSqlError(
                        f"The transform gives the text {excerpt(values[index].as_py())} for {column.name!r}, which can "
                        "be read in two ways. Convert it in the function. Or set decimal_separator or date_format, "
                        "and leave the column out of transform_text."
                    )

    def _observed(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            for place, (name, values) in enumerate(zip(batch.names, batch.values, strict=True)):
                self._misleading.update(batch.misleading(place) if batch.misleading else ())
                if pa.types.is_string(values.type) and (batch.guess or self._hints.column(name)):
                    self._count_words(batch, loosely(name), values)
            yield batch

    def _count_words(self, batch: Batch, key: str, values: pa.Array) -> None:
        is_number = matching(values, r"^\s*[-+]?\d[\d.,]*\s*$")
        is_word = pc.and_not(matching(values, r"\S"), pc.or_(is_number, among(values, ["NULL", "\\N"])))
        self._numbers[key] += is_number.true_count
        self._words[key] += is_word.true_count
        for index in first_marked(is_word.fill_null(False)) if key not in self._first_word else ():
            self._first_word[key] = (
                f"{excerpt(values[index].as_py())} on {batch.origin.place(batch.lines[index].as_py())}"
            )

    def _type(self, found: Found) -> SqlType:
        if found.declared:
            return found.declared.type
        key, kind = loosely(found.name), found.type or TEXT
        if found.fed and (found.fits or (kind.family == "text" and self._is_some_of(found.fed, key))):
            kind = found.fed.type  # The cells that do not fit make bad rows.
        elif kind.family == "text" and not found.fed and 0 < self._words[key] <= self._numbers[key]:
            raise EtlSqlError(
                f"The column {found.name!r} has mostly numbers, but also {self._first_word[key]}. If that means NULL, "
                "add it to null_values. If the transform is to get the column as text, name it in transform_text."
            )
        elif found.is_guessed and not found.fed and kind.family not in ("text", "integer"):
            self._guessed.setdefault(arrow_type(kind), found.name)
        return TEXT if kind.family == "text" else SqlType("bigint") if kind.family == "integer" else kind

    def _is_some_of(self, column: Column, key: str) -> bool:
        return column.type.family not in _NUMBERS or self._numbers[key] > 0


class _Hints(Target):
    """A column that has the name of one of the table's is likely to be of its kind."""

    wants_types = True

    def __init__(self, target: Target, as_text: bool | Sequence[str]) -> None:
        self._target, self._all_text = target, as_text is True
        self._texts = set() if isinstance(as_text, bool) else set(map(loosely, as_text))

    @property
    def default_names(self) -> list[str]:
        return self._target.default_names

    def recognises(self, name: str) -> bool:
        return self._target.recognises(name)

    def names_under(self, name: str) -> list[str]:
        return self._target.names_under(name)

    def column(self, name: str) -> Column | None:
        if self._all_text or loosely(name) in self._texts:
            return Column(name, TEXT)
        column = self._target.column(name)
        if not column or column.type.family not in _HINTS:
            return None
        return Column(name, TEXT if column.type.family == "text" else column.type)
