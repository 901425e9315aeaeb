# A schema that holds itself, two that hold each other, and a recursive alias.
openapi: 3.1.0
info: {title: Folders, version: 1.0.0}
paths:
  /root:
    get:
      operationId: getRoot
      description: Returns the root folder.
      responses:
        '200':
          description: The result.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Folder'}
components:
  schemas:
    Folder:
      type: object
      required: [children]
      properties:
        children: {type: array, items: {$ref: '#/components/schemas/Folder'}}
        owner: {$ref: '#/components/schemas/User'}
        labels: {$ref: '#/components/schemas/Labels'}
    User:
      type: object
      properties:
        home: {$ref: '#/components/schemas/Folder'}
    Labels:
      anyOf:
        - type: string
        - {type: array, items: {$ref: '#/components/schemas/Labels'}}
