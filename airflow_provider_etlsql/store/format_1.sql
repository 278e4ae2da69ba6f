CREATE TABLE [etlsql].[loads] (
    load_id     char(32)      NOT NULL PRIMARY KEY,
    run_id      nvarchar(250) NULL,
    target      nvarchar(300) NOT NULL,
    mode        varchar(10)   NOT NULL,
    result      nvarchar(max) NOT NULL,
    finished_at datetime2(3)  NOT NULL,
    expires_at  datetime2(3)  NULL
);
CREATE INDEX ix_loads_expires_at ON [etlsql].[loads] (expires_at);

CREATE TABLE [etlsql].[rejects] (
    load_id     char(32)      NOT NULL,
    run_id      nvarchar(250) NULL,
    target      nvarchar(300) NOT NULL,
    source      nvarchar(max) NOT NULL,
    line        bigint        NOT NULL,
    column_name nvarchar(max) NULL,
    value       nvarchar(max) NULL,
    reason      nvarchar(max) NOT NULL,
    record      nvarchar(max) NOT NULL,
    expires_at  datetime2(3)  NOT NULL
);
CREATE INDEX ix_rejects_expires_at ON [etlsql].[rejects] (expires_at);

CREATE TABLE [etlsql].[watermarks] (
    mark_id     char(32)      NOT NULL PRIMARY KEY,
    source      nvarchar(max) NOT NULL,
    target      nvarchar(300) NOT NULL,
    column_name nvarchar(128) NOT NULL,
    value       nvarchar(60)  NOT NULL,
    saved_at    datetime2(3)  NOT NULL
);

CREATE TABLE [etlsql].[call_runs] (
    run_key        char(32)      NOT NULL PRIMARY KEY,
    run_id         nvarchar(250) NULL,
    procedure_name nvarchar(300) NOT NULL,
    parameters     nvarchar(max) NOT NULL,
    row_count      bigint        NOT NULL,
    state          varchar(10)   NOT NULL,
    touched_at     datetime2(3)  NOT NULL
);
CREATE INDEX ix_call_runs_state ON [etlsql].[call_runs] (state);

CREATE TABLE [etlsql].[call_failures] (
    run_key   char(32)       NOT NULL,
    position  bigint         NOT NULL,
    message   nvarchar(4000) NOT NULL,
    failed_at datetime2(3)   NOT NULL,
    PRIMARY KEY (run_key, position)
);

CREATE TABLE [etlsql].[deploys] (
    deploy_id    char(32)      NOT NULL PRIMARY KEY,
    run_id       nvarchar(250) NULL,
    project_hash char(64)      NOT NULL,
    steps        nvarchar(max) NOT NULL,
    deployed_at  datetime2(3)  NOT NULL
);

CREATE TABLE [etlsql].[renames] (
    operation_key nvarchar(100) NOT NULL PRIMARY KEY
);

CREATE TABLE [etlsql].[format] (
    version int NOT NULL
);
INSERT INTO [etlsql].[format] (version) VALUES (1);
