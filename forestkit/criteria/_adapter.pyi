NUMPY: object
