SELECT CustomerCode
FROM dbo.CustBalance
WHERE Updated = 0 OR Updated IS NULL
ORDER BY CustomerCode;
