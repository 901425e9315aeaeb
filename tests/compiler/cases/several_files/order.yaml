type: object
required: [total]
properties:
  total: {$ref: 'common.json#/$defs/Money'}
