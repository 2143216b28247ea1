ABSOLUTE_ERROR: object
ENTROPY: object
NEWTON: object
BOUNDED_NEWTON: object
POISSON: object
VARIANCE: object
