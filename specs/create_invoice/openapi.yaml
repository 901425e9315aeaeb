openapi: 3.1.0
info:
  title: Create invoice
  version: 1.0.0
  description: >-
    Issues invoices in euros to business customers in Germany, Austria and Switzerland, and hands
    them to the billing service. The skill computes VAT and totals; callers give only net prices.

x-skill:
  version: 2
  purpose: Invoicing business customers, and collecting their payments.
  types: rich
  settings:
    payment_term_days:
      type: integer
      minimum: 0
      maximum: 365
      default: 14
      description: Days from the issue date to the due date.
    number_prefix:
      type: string
      pattern: '^[A-Z]{1,8}$'
      maxLength: 8
      default: RE
      description: The start of every invoice number.
  upstreams:
    billing:
      spec: billing.yaml
      operations: [sendInvoice]
  database:
    dialect: portable
    schema: schema.sql
    columns:
      invoice_numbers.issue_year: {x-pii: false}
      invoice_numbers.last_number: {x-pii: false}
      invoices.invoice_id: {$ref: '#/components/schemas/InvoiceId'}
      invoices.user_id: {x-from: user_id}
      invoices.invoice_number: {$ref: '#/components/schemas/InvoiceNumber'}
      invoices.customer: {$ref: '#/components/schemas/Customer'}
      invoices.api_status: {$ref: '#/components/schemas/ApiStatus'}
      invoices.charge_id: {x-pii: false}
      invoice_lines.line_number: {x-pii: false}
      invoice_lines.vat_rate: {$ref: '#/components/schemas/VatRate'}
    invariants:
      invoices_have_lines:
        description: Every invoice has at least one line.
        sql: >-
          SELECT invoice_id FROM invoices
          WHERE invoice_id NOT IN (SELECT invoice_id FROM invoice_lines)
      numbers_have_no_gaps:
        description: Every number that was drawn is on an invoice.
        sql: >-
          SELECT count(*) AS invoices FROM invoices
          HAVING count(*) <> (SELECT coalesce(sum(last_number), 0) FROM invoice_numbers)
      only_accepted_invoices_are_charged:
        description: An invoice has a charge exactly if billing has accepted it.
        sql: >-
          SELECT invoice_id FROM invoices
          WHERE (api_status = 'accepted') <> (charge_id IS NOT NULL)
    queries:
      next_number:
        description: Counts up within a year. A rollback returns the number, so there are no gaps.
        sql: >-
          INSERT INTO invoice_numbers (issue_year, last_number) VALUES (:issue_year, 1)
          ON CONFLICT (issue_year) DO UPDATE SET last_number = invoice_numbers.last_number + 1
          RETURNING last_number
        rows: one
      add_invoice:
        sql: >-
          INSERT INTO invoices (invoice_id, user_id, idempotency_key, request_digest,
            invoice_number, customer, order_reference, issue_date, service_date, due_date,
            gross_cents, api_status)
          VALUES (:invoice_id, :user_id, :idempotency_key, :request_digest,
            :invoice_number, :customer, :order_reference, :issue_date, :service_date, :due_date,
            :gross_cents, 'pending')
      add_line:
        description: Another user's invoice gives a null invoice_id, which the table refuses.
        sql: >-
          INSERT INTO invoice_lines (invoice_id, line_number, description, quantity,
            unit_price_cents, vat_rate)
          VALUES (
            (SELECT invoice_id FROM invoices WHERE invoice_id = :invoice_id AND user_id = :user_id),
            :line_number, :description, :quantity, :unit_price_cents, :vat_rate)
      find_by_key:
        sql: >-
          SELECT invoice_id, request_digest FROM invoices
          WHERE user_id = :user_id AND idempotency_key = :idempotency_key
        rows: one
      find_invoice:
        sql: >-
          SELECT invoice_number, customer, order_reference, issue_date, service_date, due_date,
            api_status
          FROM invoices WHERE invoice_id = :invoice_id AND user_id = :user_id
        rows: one
      list_lines:
        sql: >-
          SELECT description, quantity, unit_price_cents, vat_rate
          FROM invoice_lines JOIN invoices USING (invoice_id)
          WHERE invoice_id = :invoice_id AND user_id = :user_id ORDER BY line_number
        rows: many
      settle_invoice:
        sql: >-
          UPDATE invoices SET api_status = :api_status, charge_id = :charge_id
          WHERE invoice_id = :invoice_id AND user_id = :user_id AND api_status = 'pending'

paths:
  /invoices:
    post:
      operationId: createInvoice
      summary: Create an invoice
      description: >-
        Issues a new invoice to a business customer and has it charged. Give net prices in euros;
        the number, VAT and totals are computed. Send an Idempotency-Key so that repeating the
        call cannot invoice the customer twice.
      x-timeout: 15
      x-effects:
        [find_by_key, next_number, add_invoice, add_line, find_invoice, list_lines,
         billing.sendInvoice, settle_invoice]
      parameters:
        - name: Idempotency-Key
          in: header
          description: >-
            A new unique text for each invoice, such as a UUID, and the same one for each retry.
          schema:
            type: string
            pattern: '^[A-Za-z0-9._:-]+$'
            minLength: 1
            maxLength: 128
          example: order-2026-0815
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/NewInvoice'}
            example:
              customer:
                name: Muster Maschinenbau GmbH
                email: buchhaltung@muster.example
                vat_id: DE123456789
                address: {street: Königstraße 12, postal_code: '70173', city: Stuttgart, country: DE}
              lines:
                - {description: Wartung der Förderanlage, quantity: 3, unit_price: 120.5, vat_rate: 19}
                - {description: Betriebshandbuch, quantity: 1, unit_price: 39.9, vat_rate: 7}
              order_reference: B-4711
      responses:
        '201':
          description: The invoice is stored. A retry with the same key gives the same invoice.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Invoice'}
          links:
            read:
              operationId: getInvoice
              parameters: {invoice_id: '$response.body#/invoice_id'}
            retry:
              operationId: retryBilling
              parameters: {invoice_id: '$response.body#/invoice_id'}
        '409':
          description: The Idempotency-Key was already used for a different invoice.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Failure'}

  /invoices/{invoice_id}:
    parameters:
      - $ref: '#/components/parameters/InvoiceId'
    get:
      operationId: getInvoice
      summary: Read an invoice
      description: Returns an invoice that this user created, with its totals and billing status.
      x-effects: [find_invoice, list_lines]
      responses:
        '200':
          description: The invoice.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Invoice'}
        '404': {$ref: '#/components/responses/NoSuchInvoice'}

  /invoices/{invoice_id}/billing:
    parameters:
      - $ref: '#/components/parameters/InvoiceId'
    post:
      operationId: retryBilling
      summary: Complete a pending invoice
      description: >-
        Hands an invoice whose api_status is pending to the billing service again. It is safe to
        repeat: an invoice is never charged twice, and any other invoice is returned unchanged.
      x-timeout: 15
      x-effects: [find_invoice, list_lines, billing.sendInvoice, settle_invoice]
      responses:
        '200':
          description: The invoice, with its billing status after this attempt.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Invoice'}
        '404': {$ref: '#/components/responses/NoSuchInvoice'}

components:
  parameters:
    InvoiceId:
      name: invoice_id
      in: path
      required: true
      description: The invoice_id that createInvoice returned.
      schema: {$ref: '#/components/schemas/InvoiceId'}

  responses:
    NoSuchInvoice:
      description: This user has no invoice with that id.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Failure'}

  schemas:
    NewInvoice:
      type: object
      additionalProperties: false
      required: [customer, lines]
      properties:
        customer: {$ref: '#/components/schemas/Customer'}
        lines:
          type: array
          description: What is charged for (Positionen).
          minItems: 1
          maxItems: 100
          items: {$ref: '#/components/schemas/Line'}
        order_reference:
          $ref: '#/components/schemas/Text'
          description: The customer's own order number (Bestellnummer).
        service_date:
          type: string
          format: date
          description: When the goods or services were supplied (Leistungsdatum). Today, if left out.

    Invoice:
      type: object
      additionalProperties: false
      required:
        - invoice_id
        - invoice_number
        - api_status
        - customer
        - lines
        - issue_date
        - service_date
        - due_date
        - currency
        - net_total
        - vat
        - vat_total
        - gross_total
      properties:
        invoice_id: {$ref: '#/components/schemas/InvoiceId'}
        invoice_number: {$ref: '#/components/schemas/InvoiceNumber'}
        api_status: {$ref: '#/components/schemas/ApiStatus'}
        customer: {$ref: '#/components/schemas/Customer'}
        lines:
          type: array
          minItems: 1
          maxItems: 100
          items: {$ref: '#/components/schemas/Line'}
        order_reference: {$ref: '#/components/schemas/Text'}
        issue_date: {type: string, format: date, description: Rechnungsdatum.}
        service_date: {type: string, format: date, description: Leistungsdatum.}
        due_date: {type: string, format: date, description: When payment is due.}
        currency: {type: string, const: EUR}
        net_total: {$ref: '#/components/schemas/Amount'}
        vat:
          type: array
          description: One entry for each VAT rate in use, highest first.
          minItems: 1
          maxItems: 3
          items: {$ref: '#/components/schemas/VatShare'}
        vat_total: {$ref: '#/components/schemas/Amount'}
        gross_total: {$ref: '#/components/schemas/Amount'}

    Customer:
      type: object
      description: The business that receives the invoice.
      additionalProperties: false
      x-pii: true
      required: [name, email, address]
      properties:
        name:
          $ref: '#/components/schemas/Text'
          description: The registered name, with its legal form.
        email:
          type: string
          format: email
          maxLength: 254
          description: Where the invoice is sent.
          x-subject: true
          examples: [buchhaltung@muster.example]
        vat_id:
          type: string
          pattern: '^(DE[0-9]{9}|ATU[0-9]{8}|CHE[0-9]{9})$'
          maxLength: 12
          description: The VAT number (USt-IdNr. or UID), without spaces or punctuation.
          examples: [DE123456789]
        address: {$ref: '#/components/schemas/Address'}

    Address:
      type: object
      additionalProperties: false
      required: [street, postal_code, city, country]
      properties:
        street: {$ref: '#/components/schemas/Text'}
        postal_code: {type: string, pattern: '^[0-9]{4,5}$', maxLength: 5, examples: ['70173']}
        city: {$ref: '#/components/schemas/Text'}
        country: {type: string, enum: [DE, AT, CH]}

    Line:
      type: object
      additionalProperties: false
      required: [description, quantity, unit_price, vat_rate]
      properties:
        description: {$ref: '#/components/schemas/Text'}
        quantity: {type: integer, minimum: 1, maximum: 10000, examples: [3]}
        unit_price:
          type: number
          description: The net price of one unit, in euros.
          minimum: 0
          maximum: 1000000
          multipleOf: 0.01
          examples: [120.5]
        vat_rate: {$ref: '#/components/schemas/VatRate'}

    VatShare:
      type: object
      additionalProperties: false
      required: [vat_rate, net, vat]
      properties:
        vat_rate: {$ref: '#/components/schemas/VatRate'}
        net: {$ref: '#/components/schemas/Amount'}
        vat: {$ref: '#/components/schemas/Amount'}

    VatRate:
      type: integer
      description: German VAT (Umsatzsteuer) in percent. 19 is standard, 7 reduced and 0 exempt.
      enum: [19, 7, 0]

    Amount:
      type: number
      description: Euros, exact to the cent.
      minimum: 0
      maximum: 1190000000000
      multipleOf: 0.01

    ApiStatus:
      type: string
      description: >-
        What the billing service said. accepted: the customer is charged. rejected: it refused
        this invoice for good. pending: it could not be reached; call retryBilling later.
      enum: [accepted, pending, rejected]

    InvoiceId:
      type: string
      format: uuid
      x-pii: false
      examples: [3fa85f64-5717-4562-b3fc-2c963f66afa6]

    InvoiceNumber:
      type: string
      description: The consecutive number that is printed on the invoice (Rechnungsnummer).
      pattern: '^[A-Z]{1,8}-[0-9]{4}-[0-9]{6,10}$'
      maxLength: 24
      x-pii: false
      examples: [RE-2026-000042]

    Text:
      type: string
      description: One line of text.
      minLength: 1
      maxLength: 200
      pattern: '^[^\x00-\x1f\x7f]*$'

    Failure:
      type: object
      additionalProperties: false
      required: [code, message]
      properties:
        code: {type: string, enum: [idempotency_key_reused, invoice_not_found]}
        message: {type: string, maxLength: 200}
