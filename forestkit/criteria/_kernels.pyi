ABSOLUTE_ERROR: object
ENTROPY: object
NEWTON: object
POISSON: object
VARIANCE: object
