# nullable, boolean exclusive bounds and example are converted to 3.1.
openapi: 3.0.3
info: {title: Readings, version: 1.0.0}
paths:
  /reading:
    get:
      operationId: getReading
      description: Returns the latest reading.
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Reading'}
components:
  schemas:
    Reading:
      type: object
      required: [value]
      properties:
        value: {type: number, nullable: true, minimum: 0, exclusiveMinimum: true, example: 1.5}
        unit: {type: string, nullable: true}
