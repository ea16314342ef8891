"""From a type's scale to its family."""

from urban_bayes.city.scales import Scale
from urban_bayes.model.families.base import Family
from urban_bayes.model.families.continuous import NormalScores, StudentScores
from urban_bayes.model.families.counted import CountedScores
from urban_bayes.model.families.graded import GradedScores


def family_of(scale: Scale) -> Family:
    """Return the family that a scale names."""
    if scale.grades:
        return GradedScores.of(scale)
    if scale.family == "count":
        return CountedScores.of(scale)
    return StudentScores() if scale.family == "student" else NormalScores()
