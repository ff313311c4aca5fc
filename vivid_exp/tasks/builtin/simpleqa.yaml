# SimpleQA: short factual questions, graded as correct, incorrect or not attempted. See docs/simpleqa.md.
kind: judged
downloads:
  simple_qa_test_set.csv:
    url: https://openaipublic.blob.core.windows.net/simple-evals/simple_qa_test_set.csv
    sha256: feee3f7e7db3617e94e8fcf1977b756ec420ef8568f4e0fcbbe0e92e9d5fc032
data: simple_qa_test_set.csv
columns:
  question: problem
  reference: answer
prompt: "{{ question }}"
max_tokens: 2048
grades: {correct: 1, incorrect: 0, not_attempted: 0}
formulas:
  correct_given_attempted: correct / (correct + incorrect)
  # This is the harmonic mean of `correct` and the metric above, in a form that is 0 where both are.
  f_score: 2 * correct / (1 + correct + incorrect)
rubric: |
  Grade an answer to a factual question against the reference, which is right. Only the facts count: wording, case, order and
  small slips in spelling do not.
  correct: the answer gives all that the question asks for as the reference has it, and contradicts none of it. It may hedge, and
  it may leave out what the question already says. A number must be right to the reference's last significant digit.
  incorrect: the answer states something that contradicts the reference, even if it hedges.
  not_attempted: the answer neither gives what is asked for nor contradicts the reference. It may decline, ask back, give only a
  part, or be too vague to check.
