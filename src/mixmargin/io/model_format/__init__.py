"""The model file: a `container` of JSON and arrays, whose records `schema` lists field by field."""
