-- The gap compares best laps of any session, so it is negative if pole was set on a slower track.
CREATE VIEW dbo.fact_qualifying AS
WITH laps AS (
    SELECT qualifyId, raceId, driverId, constructorId, number, position, q1, q2, q3,
           CASE
               WHEN q1 <= COALESCE(q2, q1) AND q1 <= COALESCE(q3, q1) THEN q1
               WHEN q2 <= COALESCE(q3, q2) THEN q2
               ELSE q3
           END AS best_lap
    FROM dbo.stg_qualifying
),
poles AS (
    SELECT raceId, MIN(best_lap) AS pole_lap
    FROM laps
    WHERE position = 1
    GROUP BY raceId
)
SELECT q.qualifyId, q.raceId, r.year, r.round, r.name AS race, r.date AS race_date,
       c.name AS circuit, c.country,
       q.driverId, d.forename + ' ' + d.surname AS driver,
       q.constructorId, t.name AS constructor,
       q.number, q.position, q.q1, q.q2, q.q3, q.best_lap,
       DATEDIFF(millisecond, p.pole_lap, q.best_lap) AS gap_to_pole_ms
FROM laps AS q
LEFT JOIN poles AS p ON p.raceId = q.raceId
LEFT JOIN dbo.races AS r ON r.raceId = q.raceId
LEFT JOIN dbo.circuits AS c ON c.circuitId = r.circuitId
LEFT JOIN dbo.drivers AS d ON d.driverId = q.driverId
LEFT JOIN dbo.constructors AS t ON t.constructorId = q.constructorId;
