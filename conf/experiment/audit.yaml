# @package _global_
# Tests the judge on control answers, with no model and no people: 50 items, 5 answers each, judged twice.
judge:
  audit: true
limit: 50
