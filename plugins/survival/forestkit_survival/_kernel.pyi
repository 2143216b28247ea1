LOG_RANK: object
