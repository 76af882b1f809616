"""Where the learner's kernel keeps each of its numbers. Importing this does not load Numba."""

# The rows of the table, which has a column for each coefficient, in the order of `sgd_rule`.
# The first six are those of `sgd_rule.Coefficients`.
THETA, CENTRE, STEP, PULL, DRAG, LAG = range(6)
AVERAGE = 6  # the running average of θ, which is the model
WEIGHT = 7  # Σw over the rows that had this sparse column
SUM = 8  # Σw·x, where x is taken about the centre
SQUARES = 9  # Σw·x²
SEEN_AT = 10  # the last row that had this sparse column, if the sums are to fade
FIELD_COUNT = 11

# The totals. With a half-life, all but the first two fade.
ROWS = 0
LEAST_RATE = 1
COUNT = 2  # of rows
TOTAL_WEIGHT = 3
NONZEROS = 4  # of the sparse columns
TARGET_MEAN = 5
TARGET_SQUARES = 6  # about that mean
ERROR_WEIGHT = 7  # Σw over the rows that were predicted before they were learned: all but the first
ERROR_SQUARES = 8
UNEVENNESS = 9  # Σ(w / mean w)², which is the count if all weights are equal
EARLIER_ROWS = 10  # the rows of an earlier fit that gave the first θ; it does not fade
OVERSHOOTS = 11  # the rows that the dense columns' step alone would have overshot
TOTAL_COUNT = 12

# The settings. A truth value is 1 or 0.
RATE = 0  # 0 to pick the steps
DECAY = 1
SCALES = 2
INTERCEPT = 3
RIDGE = 4
STANDARDIZE = 5
LOG_FADE = 6  # the log of what each row multiplies the earlier rows' weights by
SETTING_COUNT = 7
