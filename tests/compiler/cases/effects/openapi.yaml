# A reading and a writing query, an upstream and a setting.
openapi: 3.1.0
info: {title: Notes, version: 1.0.0}
x-skill:
  database:
    schema: schema.sql
    queries:
      add_note:
        sql: INSERT INTO notes (text) VALUES (:text)
        params: {text: {type: string}}
      list_notes:
        sql: SELECT text FROM notes
        rows: many
        columns: {text: {type: string}}
  upstreams:
    backup: {spec: backup.yaml, operations: [startBackup]}
  settings:
    keep_days: {type: integer, default: 30}
paths:
  /archive:
    post:
      operationId: archive
      description: Archives the notes.
      responses:
        '204': {description: The notes are archived.}
