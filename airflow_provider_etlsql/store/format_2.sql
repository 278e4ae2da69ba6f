ALTER TABLE [etlsql].[watermarks] ADD state nvarchar(max) NULL;
UPDATE [etlsql].[format] SET version = 2;
