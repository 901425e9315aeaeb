# allOf merges properties. readOnly, defaults and maps keep their meaning.
openapi: 3.1.0
info: {title: Pets, version: 1.0.0}
paths:
  /dog:
    get:
      operationId: getDog
      description: Returns the dog.
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Dog'}
components:
  schemas:
    Pet:
      type: object
      required: [id, name]
      properties:
        id: {type: integer, readOnly: true}
        name: {type: string}
    Dog:
      allOf:
        - $ref: '#/components/schemas/Pet'
        - type: object
          properties:
            size: {type: string, enum: [small, large], default: small}
            tricks: {type: object, additionalProperties: {type: boolean}}
