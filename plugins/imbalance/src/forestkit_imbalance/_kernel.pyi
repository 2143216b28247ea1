HELLINGER: object
