# Errors in the structure, a schema and an extension are reported together.
openapi: 3.1.0
info: {title: Invalid, version: 1.0.0}
x-skill: {verison: 2}
paths:
  /notes/{id}:
    get:
      operationId: getNote
      operationId: readNote
      x-timeout: soon
      responses:
        '200':
          description: The note.
          content:
            application/json:
              schema: {type: strng, pattern: '[a-'}
