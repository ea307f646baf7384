"""The labels that carry a meaning of their own. Any other is a site's name for a tumor type."""

NO_TUMOR = "no_tumor"
UNCERTAIN = "uncertain"
GLIOMA = "glioma"  # the one type that is graded
