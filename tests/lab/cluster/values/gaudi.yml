---
# The real chart's values are not published in any source at hand.
{}
