"""Invented look-alikes of the real data. The same seed gives the same files every time."""

from __future__ import annotations

import csv
import datetime as dt
import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

F1_FILES = [f"{name}.csv" for name in ("qualifying", "drivers", "circuits", "races", "results", "constructors")]
ACCOUNTS, CUSTOMERS, ORDERS = 50_000, 1_000, 5_000

_NULL = "\\N"
_SYLLABLES = "ba bel cor da dri el fen ga hal io jor ka lin mé mor na ol pra qui ros sö ta ul ven wy za".split()
_SEASONS, _ROUNDS, _GRID = range(2001, 2026), 20, 20
_SESSIONS = [f"{session}_{what}" for session in ("fp1", "fp2", "fp3", "quali", "sprint") for what in ("date", "time")]
_HEADERS = {
    "drivers": "driverId driverRef number code forename surname dob nationality url",
    "circuits": "circuitId circuitRef name location country lat lng alt url",
    "constructors": "constructorId constructorRef name nationality url",
    "races": "raceId year round circuitId name date time url " + " ".join(_SESSIONS),
    "qualifying": "qualifyId raceId driverId constructorId number position q1 q2 q3",
    "results": "resultId raceId driverId constructorId number grid position positionText positionOrder points laps "
    "time milliseconds fastestLap rank fastestLapTime fastestLapSpeed statusId",
    "accounts": "CustomerCode Balance",
    "customers": "CustomerID Title FirstName MiddleName LastName Suffix CompanyName",
    "orders": "order_id customer_code ordered total",
}

Row = Sequence[object]


def write_all(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rng = random.Random(1950)
    places = [_word(rng) for _ in range(_ROUNDS)]
    grids = list(_grids(rng))
    tables: dict[str, Iterable[Row]] = {
        "drivers": _drivers(rng),
        "circuits": _circuits(rng, places),
        "constructors": (
            (n, (name := _word(rng)).lower(), f"{name} Racing", _NULL, _NULL) for n in range(1, _GRID // 2 + 1)
        ),
        "races": _races(places),
        "qualifying": (_qualifying(rng, n, *entry) for n, entry in enumerate(grids, 1)),
        "results": (_result(n, *entry) for n, entry in enumerate(grids, 1)),
        "accounts": ((f"A{n:05}", f"{rng.uniform(-500, 25_000):.2f}") for n in range(1, ACCOUNTS + 1)),
        "customers": (_customer(rng, n) for n in range(1, CUSTOMERS + 1)),
        "orders": (_order(rng, n) for n in range(1, ORDERS + 1)),
    }
    for name, rows in tables.items():
        with (folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([_HEADERS[name].split(), *rows])


def _word(rng: random.Random) -> str:
    return "".join(rng.choices(_SYLLABLES, k=rng.randint(2, 3))).capitalize()


def _lap(milliseconds: int) -> str:
    return f"{milliseconds // 60_000}:{milliseconds % 60_000 / 1000:06.3f}"


def _drivers(rng: random.Random) -> Iterator[Row]:
    for n in range(1, _GRID + 1):
        surname, born = _word(rng), dt.date(1975, 1, 1) + dt.timedelta(days=rng.randrange(3000))
        yield n, surname.lower(), n, surname[:3].upper(), _word(rng), surname, born, _NULL, _NULL


def _circuits(rng: random.Random, places: list[str]) -> Iterator[Row]:
    for n, place in enumerate(places, 1):
        country, latitude, longitude = _word(rng), f"{rng.uniform(-60, 60):.4f}", f"{rng.uniform(-170, 170):.4f}"
        yield n, place.lower(), f"{place} Ring", place, country, latitude, longitude, rng.randrange(900), _NULL


def _races(places: list[str]) -> Iterator[Row]:
    for index, year in enumerate(_SEASONS):
        for round_, place in enumerate(places, 1):
            day = dt.date(year, 3, 1) + dt.timedelta(days=14 * round_)
            yield index * _ROUNDS + round_, year, round_, round_, f"{place} Grand Prix", day, "13:00:00", *[_NULL] * 11


def _grids(rng: random.Random) -> Iterator[tuple[int, int, int, int]]:
    """Yield the race, the driver, the position and the best lap."""
    for race in range(1, len(_SEASONS) * _ROUNDS + 1):
        lap = rng.randrange(68_000, 100_000)
        for position, driver in enumerate(rng.sample(range(1, _GRID + 1), _GRID), 1):
            lap += rng.randrange(5, 250)
            yield race, driver, position, lap


def _team(race: int, driver: int) -> int:
    """Every fifth season, each driver moves on by a seat."""
    return (driver - 1 + (race - 1) // (5 * _ROUNDS)) % _GRID // 2 + 1


def _qualifying(rng: random.Random, n: int, race: int, driver: int, position: int, best: int) -> Row:
    sessions = 3 if position <= 10 else 2 if position <= 15 else 1
    laps = [_lap(best + left * rng.randrange(200, 600)) for left in reversed(range(sessions))]
    return n, race, driver, _team(race, driver), driver, position, *laps, *[_NULL] * (3 - sessions)


def _result(n: int, race: int, driver: int, position: int, best: int) -> Row:
    placing, points = (position,) * 4, max(0, 11 - position)
    fastest_lap = 50, position, _lap(best + 3000), _NULL
    return n, race, driver, _team(race, driver), driver, *placing, points, 56, _NULL, best * 58, *fastest_lap, 1


def _customer(rng: random.Random, n: int) -> Row:
    title, middle = rng.choice(["Mr.", "Ms.", "Dr.", _NULL]), rng.choice([f"{_word(rng)[0]}.", _NULL])
    return n, title, _word(rng), middle, _word(rng), rng.choice(["Jr.", *[_NULL] * 9]), f"{_word(rng)} Cycles"


def _order(rng: random.Random, n: int) -> Row:
    day = dt.date(2026, 1, 1) + dt.timedelta(days=n // 20)
    return n, f"{rng.randrange(ACCOUNTS):05}", day, f"{rng.uniform(5, 900):.2f}"
