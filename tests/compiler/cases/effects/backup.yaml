openapi: 3.0.3
info: {title: Backup, version: 1.0.0}
paths:
  /backups:
    post:
      operationId: startBackup
      responses:
        '202': {description: The backup has started.}
    delete:
      operationId: deleteBackups
      responses:
        '204': {description: 'The skill does not list this operation, so it gets no method.'}
