openapi: 3.1.0
info:
  title: Billing
  version: 1.0.0
  description: The billing service's own document. examples/billing implements it.
security:
  - token: []
paths:
  /charges:
    post:
      operationId: sendInvoice
      summary: Charge an invoice
      description: A request that repeats an Idempotency-Key gets the first charge, and no new one.
      parameters:
        - name: Idempotency-Key
          in: header
          required: true
          x-pii: false
          schema: {type: string, minLength: 1, maxLength: 128}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/NewCharge'}
      responses:
        '201':
          description: The invoice is charged.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Charge'}
        '402':
          description: The charge is declined for good.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Error'}
        '401':
          description: The token is missing or wrong.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Error'}
        '409':
          description: The key was used for another charge.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Error'}
    get:
      operationId: listCharges
      summary: List all charges
      responses:
        '200':
          description: The charges, oldest first.
          content:
            application/json:
              schema:
                type: array
                items: {$ref: '#/components/schemas/Charge'}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  schemas:
    NewCharge:
      type: object
      additionalProperties: false
      required: [invoice_number, customer_name, customer_email, amount_cents, currency, due_date]
      properties:
        invoice_number: {type: string, maxLength: 64, x-pii: false}
        customer_name: {type: string, maxLength: 200, x-pii: true}
        customer_email: {type: string, format: email, maxLength: 254, x-pii: true}
        amount_cents: {type: integer, format: int64, minimum: 0}
        currency: {type: string, enum: [EUR]}
        due_date: {type: string, format: date}
    Charge:
      type: object
      required: [charge_id, invoice_number, amount_cents]
      properties:
        charge_id: {type: string, pattern: '^ch_[0-9a-f]{16}$', x-pii: false}
        invoice_number: {type: string, maxLength: 64, x-pii: false}
        amount_cents: {type: integer, format: int64, minimum: 0}
    Error:
      type: object
      required: [error]
      properties:
        error: {type: string}
