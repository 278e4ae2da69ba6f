ALTER TABLE [etlsql].[watermarks] ADD state nvarchar(max) NULL;
ALTER TABLE [etlsql].[call_failures] ADD arguments nvarchar(max) NULL;
ALTER TABLE [etlsql].[call_runs] ADD
    series_key   char(32)      NULL,
    turn_key     char(32)      NULL,
    looked_up    int           NULL,
    batches      int           NULL,
    unstarted    varchar(2000) NULL,
    patience     int           NULL,
    due_until    datetime2(3)  NULL,
    overtaken_by nvarchar(250) NULL;
UPDATE [etlsql].[format] SET version = 2;
