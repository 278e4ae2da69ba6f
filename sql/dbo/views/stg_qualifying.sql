-- Lap times as time: 1:26.572 is 00:01:26.572. No time is NULL, never midnight.
CREATE VIEW dbo.stg_qualifying AS
SELECT qualifyId, raceId, driverId, constructorId, number, position,
       TRY_CONVERT(time, '00:' + NULLIF(q1, '')) AS q1,
       TRY_CONVERT(time, '00:' + NULLIF(q2, '')) AS q2,
       TRY_CONVERT(time, '00:' + NULLIF(q3, '')) AS q3
FROM dbo.qualifying;
