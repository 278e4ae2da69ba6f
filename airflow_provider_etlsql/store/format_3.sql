CREATE TABLE [etlsql].[files] (
    series_key   char(32)      NOT NULL,
    name_key     char(32)      NOT NULL,
    content_hash char(64)      NOT NULL,
    stamp        char(32)      NOT NULL,
    modified     varchar(40)   NOT NULL,
    size         bigint        NOT NULL,
    row_count    bigint        NOT NULL,
    fingerprint  char(16)      NOT NULL,
    name         nvarchar(max) NOT NULL,
    target       nvarchar(300) NOT NULL,
    load_id      char(32)      NOT NULL,
    loaded_at    datetime2(3)  NOT NULL
);

CREATE CLUSTERED INDEX ix_files_series_key ON [etlsql].[files] (series_key, name_key);

ALTER TABLE [etlsql].[rejects] ADD plain nvarchar(max) NULL;

UPDATE [etlsql].[format] SET version = 3;
