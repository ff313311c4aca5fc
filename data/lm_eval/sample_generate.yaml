task: sample_generate
custom_dataset: !function questions.load
test_split: test
fewshot_split: test
num_fewshot: 2
output_type: generate_until
description: "Answer each question in one word.\n\n"
doc_to_text: "Question: {{question}}\nAnswer:"
doc_to_target: answer
generation_kwargs: {until: ["\n", "."], do_sample: false, max_gen_toks: 12}
filter_list:
  - name: trimmed
    filter: [{function: remove_whitespace}, {function: take_first}]
metric_list:
  - {metric: exact_match, aggregation: mean, higher_is_better: true, ignore_case: true}
