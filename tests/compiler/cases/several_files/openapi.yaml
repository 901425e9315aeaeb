# References to a whole file, and into a file and within that file.
openapi: 3.1.0
info: {title: Orders, version: 1.0.0}
paths:
  /order:
    get:
      operationId: getOrder
      description: Returns the latest order.
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema: {$ref: 'order.yaml'}
