GINI: object
