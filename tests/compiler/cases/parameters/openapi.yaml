# A parameter in each location, and responses with and without a body.
openapi: 3.1.0
info: {title: Search, version: 1.0.0}
paths:
  /shelves/{shelf-id}/books:
    parameters:
      - {name: shelf-id, in: path, required: true, schema: {type: integer, minimum: 1, maximum: 99}}
    get:
      operationId: countBooks
      description: Counts the books on a shelf.
      parameters:
        - name: tag
          in: query
          style: pipeDelimited
          explode: false
          schema: {type: array, maxItems: 5, items: {type: string, enum: [new, used]}}
        - {name: X-Dry-Run, in: header, schema: {type: boolean, default: false}}
        - {name: session, in: cookie, schema: {type: string, maxLength: 40}}
      responses:
        '200':
          description: The number of books.
          content:
            application/json:
              schema: {type: integer}
        '404': {description: There is no such shelf.}
