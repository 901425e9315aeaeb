"""JSON Schemas as typed nodes, and the validation of values against them."""
