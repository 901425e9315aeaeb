openapi: 3.1.0
info: {title: Unions, version: 1.0.0}
paths:
  /invoices:
    post:
      operationId: create_invoice
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/NewInvoice'}}}
      responses:
        '201':
          description: Created
          content: {application/json: {schema: {$ref: '#/components/schemas/Invoice'}}}
components:
  schemas:
    NewInvoice:
      type: object
      additionalProperties: false
      required: [lines]
      properties:
        lines:
          type: array
          minItems: 1
          maxItems: 1000
          items:
            oneOf:
              - $ref: '#/components/schemas/Goods'
              - $ref: '#/components/schemas/Work'
              - $ref: '#/components/schemas/Discount'
            discriminator: {propertyName: kind}
    Goods:
      type: object
      additionalProperties: false
      required: [kind, article, quantity, amount]
      properties:
        kind: {const: goods}
        article: {type: string, pattern: '^[A-Z]-[0-9]{4}$'}
        quantity: {type: integer, minimum: 1, maximum: 10000}
        amount: {type: number, minimum: 0}
    Work:
      type: object
      additionalProperties: false
      required: [kind, task, hours, amount]
      properties:
        kind: {const: work}
        task: {type: string, minLength: 1, maxLength: 200}
        hours: {type: number, exclusiveMinimum: 0, multipleOf: 0.25}
        amount: {type: number, minimum: 0}
    Discount:
      type: object
      additionalProperties: false
      required: [kind, amount]
      properties:
        kind: {const: discount}
        reason: {anyOf: [{type: string, maxLength: 200}, {type: 'null'}]}
        amount: {type: number, maximum: 0}
    Invoice:
      type: object
      additionalProperties: false
      required: [total]
      properties:
        total: {type: number}
