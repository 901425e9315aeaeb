openapi: 3.1.0
info: {title: Seats, version: 1.0.0}
x-skill:
  version: 1
  database:
    schema: schema.sql
    queries:
      find_booking:
        sql: SELECT * FROM bookings WHERE seat = :seat
        rows: one
      add_booking:
        sql: INSERT INTO bookings VALUES (:seat)
paths:
  /seats/{seat}:
    post:
      operationId: bookSeat
      description: Books a seat, if it is free.
      x-effects: [find_booking, add_booking]
      parameters:
        - name: seat
          in: path
          required: true
          schema: {type: integer, minimum: 1, maximum: 99}
      responses:
        '201': {description: The seat is yours.}
        '409': {description: The seat is taken.}
