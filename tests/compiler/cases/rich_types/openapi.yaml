# Formats become Python types, except where a pattern depends on the exact text.
openapi: 3.1.0
info: {title: Bookings, version: 1.0.0}
x-skill: {types: rich}
paths:
  /booking:
    get:
      operationId: getBooking
      description: Returns the next booking.
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Booking'}
components:
  schemas:
    Booking:
      type: object
      required: [id, day, created, price]
      properties:
        id: {type: string, format: uuid}
        day: {type: string, format: date}
        created: {type: string, format: date-time}
        price: {type: number, multipleOf: 0.01}
        voucher: {type: string, format: uuid, pattern: '^[0-9A-F-]+$'}
