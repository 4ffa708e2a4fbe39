"""The sheet on which a block is worked out: float32 (rows, SHEET, tags), in standard units."""

# What a tag is expected to read, from its OWN past, from every tag's PAST, and from the OTHERS now.
OWN, PAST, OTHERS, PREDICTORS = range(4)
# Add a predictor to these. Trust is the share of its error's variance that is not due to doubtful inputs.
TRUST, ERROR = PREDICTORS, 2 * PREDICTORS
# The reading; it or its estimate; a standstill that passes 1 when frozen, or -1 in an unseen state; how far it is
# outside its range; the sum and the largest of its channels' squared z-scores; the channel that leads; its evidence.
READ, FILLED, OVERDUE, OUTSIDE, TOTAL, WORST, LEADER, PART, SHEET = range(3 * PREDICTORS, 3 * PREDICTORS + 9)
TINY = 1e-12  # keeps slow denormal numbers out of running means
