# A Python function from a list of messages to a text: model=function model.name=MODULE:NAME
engine: function
