# A strict skill must close and bound its requests, unless a waiver gives a reason.
openapi: 3.1.0
info: {title: Strict, version: 1.0.0}
x-skill: {strict: true}
paths:
  /notes:
    post:
      operationId: addNote
      description: Stores a note.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                title: {type: string}
                tags: {type: array, items: {type: string, maxLength: 20}}
                text:
                  type: string
                  x-lint-ignore: {bounded-string: The limit on the body's size bounds it.}
      responses:
        '204': {description: The note is stored.}
