# A discriminated union, a union of scalars, and a nullable reference.
openapi: 3.1.0
info: {title: Payments, version: 1.0.0}
paths:
  /payment:
    get:
      operationId: getPayment
      description: Returns the latest payment.
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Payment'}
components:
  schemas:
    Payment:
      type: object
      required: [method, payer]
      properties:
        method:
          oneOf:
            - $ref: '#/components/schemas/Card'
            - $ref: '#/components/schemas/Transfer'
          discriminator: {propertyName: kind}
        reference:
          anyOf: [{type: string}, {type: integer}]
        payer:
          anyOf: [{$ref: '#/components/schemas/Transfer'}, {type: 'null'}]
    Card:
      type: object
      required: [kind, last_digits]
      properties:
        kind: {const: card}
        last_digits: {type: string, pattern: '^[0-9]{4}$'}
    Transfer:
      type: object
      required: [kind, iban]
      properties:
        kind: {const: transfer}
        iban: {type: string}
