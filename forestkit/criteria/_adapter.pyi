NUMPY: object
NUMPY_KEY: object
