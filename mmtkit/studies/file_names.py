"""What the step `report` leaves in its folder."""

PAGE = "report.html"
TABLE_TEXT = "scores.txt"
RESULTS = "results.json"
BEST = "best.toml"  # of a search, which has no page
