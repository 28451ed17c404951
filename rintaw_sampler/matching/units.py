"""The change of units between a suspect column and a recorded one."""

import numpy as np

from .bins import Bins, is_number, rank_gap
from .links import SAME_UNITS, Line

# A column whose mean and standard deviation are this close to 0 and 1 was standardised.
STANDARDISED_TOLERANCE = 0.1
# The next three say how far filters and noise may move a column that kept its units. Wider limits miss more changes of
# units, and narrower ones rescale filtered columns. Matched rows correct either mistake.
# Its mean may move by this many standard deviations.
MAX_SHIFT = 1.5
# Its standard deviation may grow or shrink by this factor.
MAX_SCALE_FACTOR = 3.0
# Outliers may move both further, as long as the mean gap in rank stays within this.
MAX_RANK_GAP = 0.15
# A column kept its units, however it was filtered, if this share of its cells hold the very values of the record.
MIN_RECORDED_SHARE = 0.9
# A line is fitted to this many matches. The fit takes time in proportion to their square.
MAX_FITTED_MATCHES = 256
# A line is replaced only if its mean error is this many times a new fit's, since false matches bias the fit.
MIN_ERROR_RATIO = 1.2
# Nor is it replaced for an error of less than this many standard deviations, since its link would be learnt again.
NEGLIGIBLE_ERROR = 0.005


def initial_line(own: Bins, theirs: Bins) -> Line:
    """The same units if that is plausible, and otherwise the line that matches the means and standard deviations."""
    if own.is_text or theirs.is_text or own.shares[np.isin(own.low, theirs.low)].sum() > MIN_RECORDED_SHARE:
        return SAME_UNITS
    slope = theirs.std / own.std
    was_standardised = _is_standard(own) and not _is_standard(theirs)
    has_like_mean = abs(own.mean - theirs.mean) < MAX_SHIFT * theirs.std
    has_like_spread = max(slope, 1 / slope) < MAX_SCALE_FACTOR
    is_near = (has_like_mean and has_like_spread) or rank_gap(own, theirs) < MAX_RANK_GAP
    return SAME_UNITS if is_near and not was_standardised else (slope, theirs.mean - own.mean * slope)


def stated_line(own: Bins, theirs: Bins) -> Line:
    """As `initial_line`, or a line that reverses the order, if that makes the two distributions more alike."""
    line = initial_line(own, theirs)
    if own.is_text or theirs.is_text:
        return line
    slopes = theirs.std / own.std, -theirs.std / own.std

    def gap(line: Line) -> float:
        """How far the line moves ranks, and how far the two columns' runs of equal values are from lying together."""
        ranks = own.ranks if line[0] > 0 else 1 - own.ranks
        by_line = theirs.ranks[theirs.codes(own.middle * line[0] + line[1])]
        by_ties = theirs.ranks[theirs.at(ranks)]
        return float((abs(by_line - ranks) + abs(by_ties - ranks)) @ own.shares)

    return min([line, *((slope, theirs.mean - own.mean * slope) for slope in slopes)], key=gap)


def refitted_line(line: Line, own: np.ndarray, theirs: np.ndarray) -> Line:
    """A robust fit to the values of matched rows, the surest first, or `line` if that is about as good."""
    usable = np.flatnonzero(is_number(own) & is_number(theirs))[:MAX_FITTED_MATCHES]
    own, theirs = own[usable], theirs[usable]
    if len(np.unique(theirs)) < 2:
        return line
    # The noise is in the suspect's values, so they are the ones to be predicted.
    slope, intercept = _theil_sen(theirs, own)
    old_error = abs(own - (theirs - line[1]) / line[0]).mean()
    new_error = abs(own - (theirs * slope + intercept)).mean()
    if not slope or old_error <= max(MIN_ERROR_RATIO * new_error, NEGLIGIBLE_ERROR * own.std()):
        return line
    return float(1 / slope), float(-intercept / slope)


def _theil_sen(x: np.ndarray, y: np.ndarray) -> Line:
    """The median of the slopes between all pairs of points. SciPy has it, but takes longer to import than to match."""
    runs, rises = np.subtract.outer(x, x), np.subtract.outer(y, y)
    slope = float(np.median(rises[runs > 0] / runs[runs > 0]))
    return slope, float(np.median(y - slope * x))


def _is_standard(bins: Bins) -> bool:
    return max(abs(bins.mean), abs(bins.std - 1)) < STANDARDISED_TOLERANCE
