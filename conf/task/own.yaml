# task=FILE.yaml and task=module:Class are short for this preset with that as task.source.
source: ""
